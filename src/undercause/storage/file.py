"""One safetensors file, with a versioned JSON header that describes its tensors."""

import hashlib
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from undercause import __version__
from undercause.analysis.findings import Findings
from undercause.errors import InputError
from undercause.model.fitted import Model
from undercause.storage import schema

FORMAT_VERSION = 1
HEADER_KEY = "undercause"


@dataclass(frozen=True)
class Saved:
    estimator: str
    settings: dict[str, Any]
    model: Model
    findings: Findings


def write_model(saved: Saved, path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Write atomically: a reader finds the old file or the new one, never a part of either."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name, such as model.safetensors.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot save to {path}: the folder {path.parent} does not exist.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Pass overwrite=True to replace it.")
    settings = dict(saved.settings)
    if isinstance(settings["random_state"], np.random.Generator | np.random.RandomState):
        settings["random_state"] = saved.findings.facts["seed"]
    tensors: dict[str, np.ndarray] = {}
    parts = {"settings": settings, "model": saved.model, "findings": saved.findings}
    header = json.dumps(
        {"format_version": FORMAT_VERSION, "written_by": __version__, "estimator": saved.estimator}
        | {name: schema.encode(part, name, tensors) for name, part in parts.items()}
    )
    metadata = {HEADER_KEY: header, "sha256": _digest(header, tensors)}
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with open(draft, "xb") as file:
            file.write(safetensors.numpy.save(tensors, metadata))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def read_model(path: str | os.PathLike[str]) -> Saved:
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
        parts = (schema.decode(header[name], tensors) for name in ("settings", "model", "findings"))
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
