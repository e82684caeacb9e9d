"""One safetensors file, with a versioned JSON header that describes its tensors."""

import hashlib
import json
import os
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from undercause import __version__
from undercause.diagnostics.findings import Findings
from undercause.errors import InputError
from undercause.files import destination, write_atomically
from undercause.methods.base import Kinds
from undercause.model.fitted import Model
from undercause.storage.schema import MIGRATIONS, Codec

FORMAT_VERSION = 1 + len(MIGRATIONS)
HEADER_KEY = "undercause"


@dataclass(frozen=True)
class Saved:
    estimator: str
    settings: dict[str, Any]
    model: Model
    findings: Findings


def write_model(saved: Saved, kinds: Kinds, path: str | os.PathLike, overwrite: bool) -> None:
    path = destination(path, "model.safetensors")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Pass overwrite=True to replace it.")
    settings = dict(saved.settings)
    if isinstance(settings.get("random_state"), np.random.Generator | np.random.RandomState):
        settings["random_state"] = saved.findings.seed
    for name, value in settings.items():  # JSON has no sets.
        if isinstance(value, Set | np.ndarray):
            settings[name] = value.tolist() if isinstance(value, np.ndarray) else sorted(value)
        elif isinstance(value, pd.Series):
            settings[name] = value.to_dict()
    codec = Codec(kinds, {})
    parts = {"settings": settings, "model": saved.model, "findings": saved.findings}
    header = json.dumps(
        {"format_version": FORMAT_VERSION, "written_by": __version__, "estimator": saved.estimator}
        | {name: codec.encode(part, name) for name, part in parts.items()}
    )
    metadata = {HEADER_KEY: header, "sha256": _digest(header, codec.tensors)}
    write_atomically(path, safetensors.numpy.save(codec.tensors, metadata))


def read_model(path: str | os.PathLike[str], kinds_of: Callable[[str], Kinds]) -> Saved:
    """`kinds_of` gives an estimator's own kinds, from its name."""
    path = Path(path)
    if not path.is_file():
        hint = "It is a folder; name the model file in it." if path.is_dir() else "Check the path."
        raise InputError(f"There is no model file at {path}. {hint}")
    damaged = f"{path} is damaged: it was changed after it was saved. Copy it again, or refit."
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if HEADER_KEY not in metadata:
                raise InputError(f"{path} is a safetensors file, but not an undercause model.")
            header = json.loads(metadata[HEADER_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has the newer format version {header['format_version']}, and this "
                    f"release reads up to {FORMAT_VERSION}. Upgrade undercause to open it."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata.get("sha256") != _digest(metadata[HEADER_KEY], tensors):
            raise InputError(damaged)
        for migrate in MIGRATIONS[header["format_version"] - 1 :]:
            migrate(header, tensors)
        codec = Codec(kinds_of(header["estimator"]), tensors)
        parts = (codec.decode(header[name]) for name in ("settings", "model", "findings"))
        return Saved(header["estimator"], *parts)
    except InputError:
        raise
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is truncated, or is not an undercause model ({error}). "
            "Give the model.safetensors that a fit wrote."
        ) from None
    except (KeyError, TypeError, ValueError):
        raise InputError(damaged) from None


def _digest(header: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()
