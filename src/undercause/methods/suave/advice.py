"""The settings that would answer SuaVE's doubts."""

from collections.abc import Iterator

from undercause.diagnostics.advice import Advice, refit
from undercause.methods.advice import Case, on_effort, on_mixing, on_sensors, on_size

IN_TIME = 0.2


def steps(case: Case, reference: object) -> Iterator[Advice]:
    if case.count("no change", "few domains") and case.memory > IN_TIME:
        text = "Use TDRL. The conditions do not single out the latents, but the order in time can."
        yield Advice(text, estimator="TDRL")
    if case.count("bound"):
        yield refit("The paper's recipe does not unmix the latents.", method="likelihood")
    if reference is not None and case.count("reference"):
        text = (
            f"Fit again with control={reference!r} in place of the reference. The latents act on "
            "each other there, which a control allows."
        )
        yield Advice(text, {"reference": None, "control": reference})
    yield from on_size(case, "no change")
    yield from on_sensors(case)
    yield from on_effort(case)
    yield from on_mixing(case, "nonlinear", "misfit")
