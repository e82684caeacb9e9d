"""The monitor on real and simulated faults, beside linear peers in the same run."""

import time
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

import undercause as uc
from benchmarks.autoregression import RidgeVAR
from benchmarks.common import real_data, timed_fit
from undercause.datasets.trajectories import Dynamics

ONSET = 160  # The plant's first faulty row.
VALVES = slice(41, 52)
BLAMED = {1: {0, 43, 3}, 4: {50}}  # The columns that these faults are known to shift most.
KINDS = ("offset", "noise", "weights", "sensor")
BEFORE, DURING = 100, 100


def stacked_distance(normal: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The Mahalanobis distance of three stacked rows, from the third on."""
    known, new = (np.hstack([own[:-2], own[1:-1], own[2:]]) for own in (normal, x))
    known, new = ((own - known.mean(axis=0)) / known.std(axis=0) for own in (known, new))
    return (new * np.linalg.solve(np.cov(known.T), new.T).T).sum(axis=1)


def plant(valves_as_covariates: bool, seed: int) -> dict[str, float]:
    """Fitted on one normal run. Both scores get the threshold that 1% of another one passes."""
    folder = real_data("tennessee_eastman")
    runs = {int(path.name[1:3]): np.loadtxt(path) for path in sorted(folder.glob("d??_te.dat"))}
    normal, other = runs.pop(0), np.loadtxt(folder / "d00.dat").T

    def declared(x: np.ndarray) -> uc.Data:
        if valves_as_covariates:
            return uc.Data(x[:, : VALVES.start], covariates=x[:, VALVES])
        return uc.Data(x)

    model = uc.TDRL(random_state=seed)
    figures = {"seconds": timed_fit(model, declared(normal))}
    calm = model.monitor().update(declared(other))
    ours, theirs = (
        np.nanquantile(calm["score"], 0.99),
        np.quantile(stacked_distance(normal, other), 0.99),
    )
    before, found = [calm["alarm"].dropna()], {"detected": {}, "mahalanobis": {}, "alarmed": {}}
    for fault, x in runs.items():
        table = (monitor := model.monitor()).update(declared(x))
        before.append(table["alarm"][:ONSET].dropna())
        found["detected"][fault] = (table["score"][ONSET:] > ours).mean()
        found["mahalanobis"][fault] = (stacked_distance(normal, x)[ONSET - 2 :] > theirs).mean()
        found["alarmed"][fault] = table["alarm"][ONSET:].mean()
        if fault in BLAMED:
            events = monitor.events()
            shares = events.filter(like="share_").iloc[(events["end"] - events["start"]).argmax()]
            figures[f"rank_{fault}"] = 1 + min(
                np.argsort(np.argsort(-shares.to_numpy()))[list(BLAMED[fault])]
            )
    for name, each in found.items():
        figures[name] = np.mean(list(each.values()))
        figures |= {f"{name}_{fault}": own for fault, own in each.items() if name != "alarmed"}
    return figures | {
        "false_alarms": np.concatenate(before).mean(),
        "row_ms": _row_time(model, declared(other)),
    }


def _row_time(model: uc.TDRL, data: uc.Data) -> float:
    monitor, rows = model.monitor(), range(min(len(data), 300))
    inputs = [None if data.covariates is None else data.covariates[row] for row in rows]
    start = time.perf_counter()
    for row in rows:
        monitor.update(data.values[row], covariates=inputs[row])
    return 1000 * (time.perf_counter() - start) / len(rows)


def pump(seed: int) -> dict[str, float]:
    """Fitted on the first 400 rows of each file, and scored on the rest."""
    cases = []
    for path in sorted(real_data("skab").glob("*.csv")):
        x = uc.read(path, exclude=["anomaly", "changepoint"]).values
        faulty = uc.read(path, columns="anomaly").values[402:, 0] > 0
        seconds = timed_fit(model := uc.TDRL(random_state=seed), x[:400])
        table = model.monitor().update(x[400:])[2:]
        cases.append(
            {
                "auc": roc_auc_score(faulty, table["score"]),
                "autoregression": roc_auc_score(
                    faulty, -RidgeVAR([x[:400]]).score_samples(x[400:])
                ),
                "mahalanobis": roc_auc_score(faulty, stacked_distance(x[:400], x[400:])),
                "false_alarms": table["alarm"][~faulty].mean(),
                "alarmed": table["alarm"][faulty].mean(),
                "seconds": seconds,
            }
        )
    return {name: np.mean([case[name] for case in cases]) for name in cases[0]}


def simulated(mixing: str, seed: int) -> dict[str, float]:
    """Each latent's mechanism fails in three ways, and as many channels gain an offset.

    The cause is as named by a fault's longest event, and by its earliest, which may be false.
    """
    noise = ("scaled", "laplace")[seed % 2]
    truth = uc.datasets.simulate(
        "trajectories", random_state=seed, n_sequences=260, noise=noise, mixing=mixing
    )
    x, rng = (
        truth.data.values.reshape(-1, 250, truth.data.shape[1]),
        np.random.default_rng([seed, 20]),
    )
    fitted = len(x) * 200 // 260
    figures = {"seconds": timed_fit(model := uc.TDRL(6, random_state=seed), x[:fitted])}
    partner = uc.metrics.match(truth.latents, model.transform(truth.data))[0]
    figures["false_alarms"] = model.monitor().update(x[fitted:])["alarm"].mean()
    for kind in KINDS:
        named, alarmed = [], []
        for latent, own in enumerate(partner):
            faulty = truth.mix(_run(truth.system, _broken(truth.system, kind, latent), rng))
            faulty += (x - truth.mix(truth.latents).reshape(x.shape))[
                (fitted + latent) % len(x), : len(faulty)
            ]
            faulty[BEFORE:, latent] += 3 * x[..., latent].std() * (kind == "sensor")
            alarmed.append((monitor := model.monitor()).update(faulty)["alarm"][BEFORE:].mean())
            events = monitor.events().query(f"end >= {BEFORE}")
            right = (events["first"] == (f"x{latent}" if kind == "sensor" else f"z{own}")).tolist()
            longest = np.argsort((events["start"] - events["end"]).to_numpy(), kind="stable")
            named.append((right[longest[0]], right[0]) if right else (False, False))
        figures[f"named_{kind}"], figures[f"earliest_{kind}"] = np.mean(named, axis=0)
        figures[f"alarmed_{kind}"] = np.mean(alarmed)
    return figures | {"row_ms": _row_time(model, truth.data)}


def _broken(system: Dynamics, kind: str, latent: int) -> Dynamics:
    """An offset of twice the noise, three times the noise, or effects of the opposite sign."""
    hit = np.arange(len(system.laplace)) == latent
    changes = {
        "offset": {"offsets": system.offsets + 2 * system.sizes * hit},
        "noise": {"sizes": system.sizes * np.where(hit, 3, 1)},
        "weights": {"weights": system.weights * np.where(hit, -1, 1)},
    }
    return replace(system, **changes.get(kind, {}))


def _run(healthy: Dynamics, broken: Dynamics, rng: np.random.Generator) -> np.ndarray:
    z = np.zeros((1, 32 + BEFORE + DURING, len(healthy.laplace)))
    for t in range(2, z.shape[1]):
        system = healthy if t < 32 + BEFORE else broken
        z[:, t] = system.step(z[:, t - 2 : t], np.zeros(1, int), rng)
    return z[0, 32:]
