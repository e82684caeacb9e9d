"""The settings that would answer SuaVE's doubts."""

from collections.abc import Iterator

from undercause.diagnostics.advice import Advice, refit
from undercause.methods.advice import Case, on_effort, on_mixing, on_sensors, on_size

IN_TIME = 0.2


def steps(case: Case, reference: object) -> Iterator[Advice]:
    if not case.doubted:  # Sound latents may still be too few.
        yield from on_size(case)
        return
    if case.count("no change", "few domains") and case.memory > IN_TIME:
        text = "Use TDRL. The conditions do not single out the latents, but the order in time can."
        yield Advice(text, estimator="TDRL")
    if case.count("bound"):
        yield refit("The paper's recipe does not unmix the latents.", method="likelihood")
    text = (
        f"Fit again with control={reference!r} in place of the reference. If that domain is "
        "untreated, its latents still act on each other, and a control needs fewer conditions."
    )
    control = [Advice(text, {"reference": None, "control": reference})] * (reference is not None)
    if case.count("few domains") and case.prepared.auxiliary.n_domains > case.prepared.n_latents:
        yield from control
    yield from on_size(case, "no change")
    yield from on_sensors(case)
    yield from on_effort(case)
    yield from (mixing := list(on_mixing(case, "nonlinear", "misfit", "reference")))
    if case.count("reference") and not mixing:
        yield from control
