"""Every benchmark by name. Each takes a seed and gives its figures."""

from collections.abc import Callable
from functools import partial

from benchmarks import (
    advice,
    experiments,
    faults,
    forecasts,
    imperfect,
    mixed_recordings,
    networks,
    noisy,
    priors,
    real_verdicts,
    recordings,
    recovery,
    regimes,
    scale,
    scaling,
    use,
    video,
    walking,
)

PROBLEMS: dict[str, Callable[[int], dict[str, float]]] = {
    **{name: partial(recovery.temporal, name) for name in ("fixed", "changing", "modular")},
    **{
        f"trajectories-{mixing}-{noise}": partial(
            recovery.temporal, "trajectories", mixing=mixing, noise=noise
        )
        for mixing in ("paper", "skewed", "smooth", "wide")
        for noise in ("scaled", "laplace")
    },
    **{
        f"trees-{anchor}-{mixing}-{n}": partial(recovery.trees, n, mixing, anchor)
        for anchor in ("reference", "covariate", "none")
        for mixing in ("paper", "skewed")
        for n in (2, 3, 4, 5, 10)
    },
    **{name: partial(imperfect.recovery, name) for name in imperfect.SIMULATORS},
    **{name: partial(noisy.recovery, name) for name in noisy.SIMULATORS},
    "wild": noisy.wild,
    "noisy-trees": noisy.noisy_trees,
    "scale-noisy": noisy.growth,
    **{name: partial(regimes.simulated, name) for name in regimes.SIMULATORS},
    **{name: partial(regimes.recorded, name) for name in regimes.RECORDINGS},
    "one-regime": regimes.one_regime,
    "scale-regimes": regimes.growth,
    **{name: partial(experiments.recovery, *own) for name, own in experiments.SIMULATORS.items()},
    **{f"like-{kind}": partial(experiments.like_conditions, kind) for kind in experiments.LIKE},
    "tunnel-experiment": experiments.light_tunnel,
    "sachs-targets": experiments.sachs,
    **{
        f"priors-{draws}-{mixing}-{count}": partial(priors.ablation, draws, mixing, count)
        for draws in ("even", "bell")
        for mixing in ("paper", "skewed")
        for count in (10, 30)
    },
    "trees-constant": partial(recovery.trees, 3, "paper", "none", changing_weights=False),
    "trees-first-edge": partial(recovery.trees, 3, "paper", "none", changing_weights="first_edge"),
    "trees-10-domains": partial(recovery.trees, 3, "paper", "none", n_domains=10),
    "blob": video.blob,
    **{f"cartpole-{v}": partial(video.cartpole, v) for v in ("gravity", "mass", "noise")},
    "convolutional-elbo": video.elbo,
    "scale-memory": scale.memory,
    "scale-rows": scale.rows,
    "scale-channels": scale.channels,
    "scale-cores": scaling.cores,
    "scale-latents": scaling.latents,
    **{name: partial(recordings.sources, name) for name in recordings.RECORDINGS},
    "linear-speed": recordings.linear_speed,
    "danube": networks.danube,
    **{
        f"feedback-{number}-{name}": partial(networks.feedback, number, together)
        for number in (1, 4)
        for name, together in (("together", True), ("apart", False))
    },
    **{f"null-{rows}": partial(networks.null_p_values, rows) for rows in (400, 4_000)},
    "edge-strengths": networks.edge_strengths,
    "fmri": mixed_recordings.fmri,
    "sachs": mixed_recordings.sachs,
    "walking-likelihood": walking.likelihood,
    "walking-agreement": walking.agreement,
    **{f"verdicts-{name}": partial(real_verdicts.verdicts, name) for name in real_verdicts.SETS},
    "use-intervals-effects": use.intervals_and_effects,
    "use-adaptation": use.adaptation,
    "forecast-walking": forecasts.walks,
    "forecast-transformer": forecasts.transformer,
    **{f"advice-{name}": partial(advice.followed, name) for name in advice.MISTAKES},
    "faults-pump": faults.pump,
    "faults-plant": partial(faults.plant, False),
    "faults-plant-valves": partial(faults.plant, True),
    **{f"faults-{own}": partial(faults.simulated, own) for own in ("paper", "skewed", "wide")},
}
