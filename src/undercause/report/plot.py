"""Each figure of the report, on matplotlib axes.

Every function takes a fitted estimator, draws on `ax` or else on a new pyplot figure of a fitting
size, and returns the axes.
"""

from typing import Any

from matplotlib.axes import Axes

from undercause.data.inputs import gather
from undercause.errors import InputError
from undercause.report import checks, diagram, grids, subject, traces
from undercause.report import sweeps as swept
from undercause.report.chart import Chart

__all__ = [
    "changes",
    "dependence",
    "edges",
    "graph",
    "innovations",
    "lag_evidence",
    "latents",
    "loadings",
    "memory",
    "reconstructions",
    "size_evidence",
    "sweeps",
    "training",
    "weights",
]


def graph(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """The latents and their verdicts, with arrows for the 40 strongest pairs of them."""
    return _show(diagram.diagram(subject.findings_of(model)), ax)


def edges(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """Every edge, as a matrix of causes × effects."""
    return _show(diagram.matrix(subject.findings_of(model)), ax)


def latents(
    model: subject.Fitted, X: Any, *, rows: slice = slice(None), ax: Axes | None = None, **side: Any
) -> Axes:
    """These `rows` of the latents of `X`: over time and by regime, or by domain for SuaVE.

    `side` is `domains`, `sequences` and `covariates`, as in `transform`.
    """
    sequential, data = subject.in_time(model), gather(X, **side)[0]
    if not isinstance(rows, slice) or not range(len(data))[rows] or (rows.step or 1) < 0:
        raise InputError(f"rows must be a slice of the {len(data):,} rows, such as slice(0, 500).")
    z = subject.latents_of(model, data)
    if sequential:
        return _show(traces.over_time(z, data, rows, (), subject.regimes_of(model, data)), ax)
    return _show(
        traces.by_domain(z.iloc[rows], subject.domains_of(model, model._labelled(data))[rows]), ax
    )


def loadings(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """How much each latent moves each channel, for the 40 channels that matter most."""
    if subject.findings_of(model).recording.frame_shape:
        raise InputError("This model was fitted on video, which has no channels. Try plot.sweeps.")
    return _show(grids.loadings(subject.findings_of(model)), ax)


def sweeps(model: subject.Fitted, X: Any = None, *, ax: Axes | None = None, **side: Any) -> Axes:
    """For video: a strip of frames for each latent, swept with the others at their medians.

    The sweep runs from the 2% to the 98% quantile of the latents of `X`, or else of a Gaussian.
    """
    swept.check_video(model)
    z = None if X is None else subject.latents_of(model, gather(X, **side)[0]).to_numpy()
    return _show(swept.as_chart(swept.sweeps(model, z), "quantile of the latent"), ax)


def reconstructions(model: subject.Fitted, X: Any, *, ax: Axes | None = None, **side: Any) -> Axes:
    """For video: seven frames of `X`, above what the model makes of their latents."""
    swept.check_video(model)
    data = gather(X, **side)[0]
    strips = swept.reconstructions(model, data, subject.latents_of(model, data).to_numpy())
    if strips is None:
        raise InputError("Every frame of X has a missing pixel, so none can be rebuilt.")
    return _show(swept.as_chart(strips, "row"), ax)


def changes(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """How far each mechanism moves in each domain, for the 80 domains that differ most."""
    return _show(grids.changes(subject.findings_of(model)), ax)


def weights(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """The weights of SuaVE's 12 strongest edges in each domain."""
    found, fitted = subject.findings_of(model).graph, model._fitted()
    if fitted.prior.weights is None or found.edges.empty:
        raise InputError("Only a SuaVE model that found edges has weights. Try plot.changes.")
    return _show(grids.weights(found, fitted.auxiliary.domains, fitted.prior.weights), ax)


def innovations(model: subject.Fitted, X: Any, *, ax: Axes | None = None, **side: Any) -> Axes:
    """A histogram of each latent's innovations on `X`, against a Gaussian."""
    return _show(checks.distribution(_noise(model, X, side)), ax)


def dependence(model: subject.Fitted, X: Any, *, ax: Axes | None = None, **side: Any) -> Axes:
    """Rank correlations between innovations below the diagonal, and between their sizes above."""
    return _show(checks.dependence(_noise(model, X, side)), ax)


def memory(model: subject.Fitted, X: Any, *, ax: Axes | None = None, **side: Any) -> Axes:
    """The rank correlation of each of TDRL's innovations with its own past."""
    if not subject.in_time(model):
        raise InputError("SuaVE's rows are not time, so they have no past. Try plot.dependence.")
    return _show(checks.memory(_noise(model, X, side)), ax)


def training(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """Every restart's held-out log-likelihood during training."""
    return _show(checks.training(subject.findings_of(model)), ax)


def size_evidence(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """Why `n_latents="auto"` chose as it did."""
    if (evidence := subject.findings_of(model).evidence("n_latents")) is None:
        raise InputError("This model did not choose its size. Fit it with n_latents='auto'.")
    return _show(checks.size_evidence(evidence, model._fitted().n_latents), ax)


def lag_evidence(model: subject.Fitted, *, ax: Axes | None = None) -> Axes:
    """Why `lags="auto"` chose as it did."""
    if (evidence := subject.findings_of(model).evidence("lags")) is None:
        raise InputError("This model did not choose its lags. Fit a TDRL with lags='auto'.")
    return _show(checks.lag_evidence(evidence, model._fitted().lags), ax)


def _noise(model: subject.Fitted, X: Any, side: dict[str, Any]) -> subject.Innovations:
    noise = subject.innovations_of(model, gather(X, **side)[0])
    if len(noise.rows) < checks.FEWEST_ROWS:
        raise InputError(
            f"X has {len(noise.rows)} complete rows with a full history, and this plot needs "
            f"{checks.FEWEST_ROWS}."
        )
    return noise


def _show(chart: Chart, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Only here, since it starts a back end.

        ax = pyplot.figure(figsize=(chart.width, chart.height), layout="constrained").add_subplot()
    chart.draw(ax)
    return ax
