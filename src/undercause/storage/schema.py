"""The names under which a model's parts are stored, and how older files are brought up to date.

These names are the file format. When an attribute is renamed or a class moves, change only the
right-hand sides here.
"""

from dataclasses import is_dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.channels import Channels
from undercause.data.labels import label_text
from undercause.data.pixels import Pixels
from undercause.diagnostics.advice import Advice
from undercause.diagnostics.findings import Findings, Recording, RegimeFindings
from undercause.diagnostics.graph import Graph
from undercause.diagnostics.verdicts import Diagnosis
from undercause.forecasting.blend import Blend, Forecaster
from undercause.forecasting.predictors import Predictor
from undercause.methods.base import Kinds
from undercause.methods.suave.checks import DOUBTS as SUAVE_DOUBTS
from undercause.model.auxiliary import Auxiliary
from undercause.model.chain import Chain
from undercause.model.faults import Normal
from undercause.model.fitted import Model
from undercause.model.regimes import Regimes
from undercause.monitoring.charts import Chart
from undercause.monitoring.stacks import StackModel
from undercause.monitoring.watch import Watch
from undercause.nn import convolutions, densities, flow
from undercause.nn.perceptron import Dense, Perceptron
from undercause.observations import reduction, video
from undercause.observations.flow import FlowObservation, ResidualModel, StudentT
from undercause.observations.noisy import NoisyObservation
from undercause.observations.sensors import CountSensors, GaussianSensors
from undercause.observations.state_space import Autoregression, StateSpace
from undercause.training.prepare import Choice

_OBSERVATION = "channels reduction flow leftover=residual leftover_range=residual_range filler"
# Stored kind: its class, and its stored fields, each `name` or `name=attribute`.
KINDS: Kinds = {
    "model": (
        Model,
        "name observation prior sides=auxiliary lags latent_range noise_centre noise_scale "
        "stride context regimes",
    ),
    "regimes": (Regimes, "chain levels centres whiteners"),
    "chain": (Chain, "transitions shares weight"),
    "flow_observation": (FlowObservation, _OBSERVATION),
    "video_observation": (video.VideoObservation, f"{_OBSERVATION} frames=coder"),
    "noisy_observation": (NoisyObservation, "channels space steps states"),
    "state_space": (StateSpace, "loadings offsets sensors orders"),
    "autoregression": (Autoregression, "weights whitener"),
    "gaussian_sensors": (GaussianSensors, "variances"),
    "count_sensors": (CountSensors, "centre scale gain dispersion"),
    "channels": (Channels, "names named source centre scale low high units tolerant"),
    "sides": (
        Auxiliary,
        "domains covariates covariates_named centre scale bins places limits control codes",
    ),
    "reduction": (reduction.PrincipalAxes, "rotation spread curve=coupling"),
    "curve": (reduction.AdditiveCoupling, "encoder decoder unit"),
    "shear": (reduction.Shear, "weights"),
    "autoencoder": (reduction.Autoencoder, "encoder decoder units centre spread"),
    "dense": (Dense, "weights biases"),
    "frames": (video.FrameCoder, "pixels basis encoder decoder n_codes"),
    "pixels": (Pixels, "background scale size"),
    "component_encoder": (video.ComponentEncoder, "matrix network"),
    "wave_decoder": (video.WaveDecoder, "frequencies phases network"),
    "conv_encoder": (convolutions.ConvEncoder, "kernels norms head"),
    "conv_decoder": (convolutions.ConvDecoder, "stem kernels norms bias"),
    "norm": (convolutions.Norm, "scale shift"),
    "flow": (flow.Flow, "body=layers last=unmixing offset"),
    "linear": (flow.Linear, "matrix frozen"),
    "hinge": (flow.SmoothLeakyReLU, "knots"),
    "hinge_stack": (flow.LeakyStack, "matrices hinges=activations"),
    "coupling_stack": (flow.CouplingStack, "matrices networks"),
    "perceptron": (Perceptron, "hidden output smooth"),
    "t_mixture": (densities.StudentMixture, "mixture"),
    "leftover": (ResidualModel, "carry weights noise"),
    "t_noise": (StudentT, "whitener freedom"),
    "findings": (
        Findings,
        "graph diagnosis loadings domain_vectors history restarts choices recording normal "
        "curved_reduction variance_explained seed notes regimes control targets watch forecaster",
    ),
    "watch": (Watch, "names stacks channels believed centre spread latents"),
    "stacks": (StackModel, "centres wanders whiteners lags"),
    "chart": (Chart, "cap usual centre spread levels log_shares scale excursions"),
    "forecaster": (Forecaster, "predictors blends limits skill"),
    "predictor": (Predictor, "own lags basis weights"),
    "blend": (Blend, "reach horizons weights errors causal stretched"),
    "regime_findings": (RegimeFindings, "table transitions weight graphs"),
    "recording": (
        Recording,
        "rows usable_rows sequences channels modelled_channels pooled_rows=subsampled_rows "
        "frame_shape pixel_range read_options stride context sensors sensor_noise noise_shares "
        "positions",
    ),
    "choice": (Choice, "number evidence note"),
    "normal": (Normal, "surprise log_prob error"),
    "diagnosis": (Diagnosis, "latents changes advice"),
    "advice": (Advice, "text settings reading estimator"),
    "graph": (Graph, "latents lags edges covariates"),
}


class Codec:
    """Between values and JSON trees whose arrays are kept apart, in `tensors`.

    `kinds` are a method's own, and add to `KINDS`. A field that a file lacks takes its default.
    """

    def __init__(self, kinds: Kinds, tensors: dict[str, np.ndarray]) -> None:
        self.kinds, self.tensors = {**KINDS, **kinds}, tensors

    def encode(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            # safetensors would store any other memory order wrongly, and say nothing.
            self.tensors[name] = np.array(value, order="C")
            return {"kind": "tensor", "name": name}
        if isinstance(value, pd.DataFrame):
            arrays = (value.iloc[:, j].to_numpy() for j in range(value.shape[1]))
            columns = [array if array.dtype.kind in "bif" else array.tolist() for array in arrays]
            return {
                "kind": "table",
                "index": value.index.tolist(),
                "index_name": value.index.name,
                "names": value.columns.tolist(),
                "columns": self.encode(columns, name),
            }
        if isinstance(value, dict):
            items = {
                label_text(key): self.encode(item, f"{name}.{key}") for key, item in value.items()
            }
            return {"kind": "mapping", "items": items}
        if isinstance(value, tuple | list):
            parts = [self.encode(item, f"{name}.{i}") for i, item in enumerate(value)]
            return {"kind": "tuple", "items": parts} if isinstance(value, tuple) else parts
        if isinstance(value, bytes | date | timedelta | np.datetime64 | np.timedelta64):
            return label_text(value)
        if not is_dataclass(value):
            return value.item() if isinstance(value, np.generic) else value
        kind = {cls: kind for kind, (cls, _) in self.kinds.items()}[type(value)]
        return {"kind": kind} | {
            stored: self.encode(getattr(value, attribute), f"{name}.{stored}")
            for stored, attribute in self._fields(kind)
        }

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match kind := node["kind"]:
            case "tensor":
                return self.tensors[node["name"]]
            case "table":
                columns = self.decode(node["columns"])
                arrays = (np.array(c, str) if isinstance(c, list) else c for c in columns)
                index = pd.Index(node["index"], name=node["index_name"]) if node["index"] else None
                return pd.DataFrame(dict(zip(node["names"], arrays, strict=True)), index=index)
            case "mapping":
                return {key: self.decode(item) for key, item in node["items"].items()}
            case "tuple":
                return tuple(self.decode(node["items"]))
        fields = {name: self.decode(node[key]) for key, name in self._fields(kind) if key in node}
        return self.kinds[kind][0](**fields)

    def _fields(self, kind: str) -> list[tuple[str, str]]:
        return [
            (field.split("=")[0], field.split("=")[-1]) for field in self.kinds[kind][1].split()
        ]


def _from_version_1(header: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
    """Version 1 has the observation's parts loose in the model, and the findings in two mappings.

    A kind ignores fields that it does not have, so each can be handed all that there is.
    """
    model, findings = header["model"], header["findings"]
    facts, tables = findings["facts"]["items"], findings["tables"]["items"]
    kind = "video_observation" if model.get("frames") else "flow_observation"
    model |= {"name": header["estimator"], "observation": model | {"kind": kind}}
    model["sides"]["places"] = facts.get("places")
    numbers = {"n_latents": len(findings["graph"]["latents"]["items"]), "lags": model["lags"]}
    evidence = {"n_latents": tables.get("size_evidence"), "lags": tables.get("lag_evidence")}
    choices = {
        name: {"kind": "choice", "number": numbers[name], "evidence": evidence[name], "note": note}
        for name, note in zip(filter(evidence.get, evidence), facts["choices"], strict=True)
    }
    findings |= tables | facts
    findings["choices"] = {"kind": "mapping", "items": choices}
    findings["recording"] = facts | {"kind": "recording"}
    findings["normal"] = facts["normal"]["items"] | {"kind": "normal"}

    edges, latents = findings["graph"]["edges"], findings["diagnosis"]["latents"]
    doubts = _column(latents, "doubts")
    tensors["unknown"] = np.full(len(doubts), np.nan)
    unknown, guess = {"kind": "tensor", "name": "unknown"}, SUAVE_DOUBTS["tie-break"].assumes
    assumes = [guess * ("tie-break" in own) for own in doubts]
    _add_columns(latents, reliability=unknown, assumes=assumes, explained=unknown)
    lags = tensors[(lag := _column(edges, "lag"))["name"]]
    tensors |= {"unsigned": np.full(len(lags), np.nan), "lagged": lags > 0}
    sign, oriented = ({"kind": "tensor", "name": name} for name in ("unsigned", "lagged"))
    _add_columns(edges, delay=lag, sign=sign, oriented=oriented)


def _column(table: dict[str, Any], name: str) -> Any:
    return table["columns"][table["names"].index(name)]


def _add_columns(table: dict[str, Any], **columns: Any) -> None:
    table["names"] += columns
    table["columns"] += columns.values()


MIGRATIONS = (_from_version_1,)
