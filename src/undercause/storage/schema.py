"""The names under which a model's parts are stored.

These names are the file format. When an attribute is renamed or a class moves, change only the
right-hand sides here.
"""

from typing import Any

import numpy as np
import pandas as pd

from undercause.analysis.diagnosis import Diagnosis
from undercause.analysis.findings import Findings
from undercause.analysis.graph import Graph
from undercause.data.channels import Channels
from undercause.data.pixels import Pixels
from undercause.model.fitted import Model
from undercause.model.frames import Frames
from undercause.model.leftover import Leftover, TNoise
from undercause.model.sides import Sides
from undercause.networks.autoencoder import Autoencoder
from undercause.networks.convolutions import ConvDecoder, ConvEncoder, Norm
from undercause.networks.dense import Dense
from undercause.networks.flow import Flow
from undercause.networks.layers import CouplingStack, Hinge, HingeStack, Linear
from undercause.networks.perceptron import Perceptron
from undercause.networks.pictures import ComponentEncoder, WaveDecoder
from undercause.networks.reduction import Curve, Reduction
from undercause.priors.domains import DomainEffects
from undercause.priors.noise import NoiseShape
from undercause.priors.temporal import TemporalPrior
from undercause.priors.weight_variant import WeightVariantPrior

# Stored kind: its class, and its stored fields, each `name` or `name=attribute`.
_KINDS: dict[str, tuple[type, str]] = {
    "model": (
        Model,
        "channels sides reduction flow prior leftover lags noise_centre noise_scale "
        "latent_range leftover_range frames",
    ),
    "channels": (Channels, "names named source centre scale low high"),
    "sides": (Sides, "domains covariates covariates_named centre scale bins"),
    "reduction": (Reduction, "rotation spread curve"),
    "curve": (Curve, "encoder decoder unit"),
    "autoencoder": (Autoencoder, "encoder decoder units centre spread"),
    "dense": (Dense, "weights biases"),
    "frames": (Frames, "pixels basis encoder decoder n_codes"),
    "pixels": (Pixels, "background scale size"),
    "component_encoder": (ComponentEncoder, "matrix network"),
    "wave_decoder": (WaveDecoder, "frequencies phases network"),
    "conv_encoder": (ConvEncoder, "kernels norms head"),
    "conv_decoder": (ConvDecoder, "stem kernels norms bias"),
    "norm": (Norm, "scale shift"),
    "flow": (Flow, "body last offset"),
    "linear": (Linear, "matrix frozen"),
    "hinge": (Hinge, "knots"),
    "hinge_stack": (HingeStack, "matrices hinges"),
    "coupling_stack": (CouplingStack, "matrices networks"),
    "perceptron": (Perceptron, "hidden output smooth"),
    "temporal_prior": (TemporalPrior, "warp networks noise effects trend unit mask varies"),
    "weight_variant_prior": (WeightVariantPrior, "weights means variances"),
    "t_mixture": (NoiseShape, "mixture"),
    "domain_effects": (DomainEffects, "table"),
    "leftover": (Leftover, "carry weights noise"),
    "t_noise": (TNoise, "whitener freedom"),
    "findings": (Findings, "graph diagnosis tables facts notes"),
    "diagnosis": (Diagnosis, "latents changes"),
    "graph": (Graph, "latents lags edges"),
}
# What a field means when a file lacks it.
_ABSENT: dict[str, dict[str, Any]] = {"model": {"frames": None}}
_KIND_OF = {cls: kind for kind, (cls, _) in _KINDS.items()}


def _fields(kind: str) -> list[tuple[str, str]]:
    return [(field.split("=")[0], field.split("=")[-1]) for field in _KINDS[kind][1].split()]


def encode(value: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    """A JSON description of `value`. Its arrays go into `tensors`, under names below `name`."""
    if isinstance(value, np.ndarray):
        # safetensors would store any other memory order wrongly, and say nothing.
        tensors[name] = np.array(value, order="C")
        return {"kind": "tensor", "name": name}
    if isinstance(value, pd.DataFrame):
        return _encode_table(value, name, tensors)
    if type(value) in _KIND_OF:
        kind = _KIND_OF[type(value)]
        return {"kind": kind} | {
            stored: encode(getattr(value, attribute), f"{name}.{stored}", tensors)
            for stored, attribute in _fields(kind)
        }
    if isinstance(value, dict):
        items = {key: encode(item, f"{name}.{key}", tensors) for key, item in value.items()}
        return {"kind": "mapping", "items": items}
    if isinstance(value, tuple | list):
        parts = [encode(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
        return {"kind": "tuple", "items": parts} if isinstance(value, tuple) else parts
    return value.item() if isinstance(value, np.generic) else value


def decode(node: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [decode(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    match kind := node["kind"]:
        case "tensor":
            return tensors[node["name"]]
        case "table":
            return _decode_table(node, tensors)
        case "mapping":
            return {key: decode(item, tensors) for key, item in node["items"].items()}
        case "tuple":
            return tuple(decode(node["items"], tensors))
    node = _ABSENT.get(kind, {}) | node
    fields = {attribute: decode(node[stored], tensors) for stored, attribute in _fields(kind)}
    return _KINDS[kind][0](**fields)


def _encode_table(table: pd.DataFrame, name: str, tensors: dict[str, np.ndarray]) -> Any:
    columns = [table.iloc[:, j].to_numpy() for j in range(table.shape[1])]
    return {
        "kind": "table",
        "index": table.index.tolist(),
        "index_name": table.index.name,
        "names": table.columns.tolist(),
        "columns": [
            encode(
                column if column.dtype.kind in "bif" else column.tolist(), f"{name}.{j}", tensors
            )
            for j, column in enumerate(columns)
        ],
    }


def _decode_table(node: Any, tensors: dict[str, np.ndarray]) -> pd.DataFrame:
    columns = [
        np.array(c, str) if isinstance(c, list) else c for c in decode(node["columns"], tensors)
    ]
    index = pd.Index(node["index"], name=node["index_name"]) if node["index"] else None
    return pd.DataFrame(dict(zip(node["names"], columns, strict=True)), index=index)
