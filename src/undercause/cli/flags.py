"""A flag for each argument of `read` and of the estimators. One not given keeps their default."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

import click

from undercause.cli.console import show_notes
from undercause.cli.process import use_compilation_cache
from undercause.errors import InputError
from undercause.estimators.registry import ESTIMATORS

if TYPE_CHECKING:
    from undercause.data.container import Data
    from undercause.estimators.base import Estimator

F = TypeVar("F", bound=Callable[..., Any])

_LISTS = {
    "time": "Column(s) that give each row's time.",
    "sequence": "Column(s) that tell the sequences within a file apart.",
    "domain": "Column(s) that give the domain, or 'file' to make each file one.",
    "covariates": "Columns that are side variables, such as actions.",
    "columns": "The channels to keep.  [default: every other numeric column]",
    "exclude": "Columns to leave out.",
    "missing": "Further codes for a missing cell, such as -200.",
}
_VALUES: dict[str, tuple[Any, str, str]] = {
    "crop": (str, "START,STOP", "Keep these times, or without a time these rows."),
    "highpass": (float, "FREQUENCY", "Filter out what is slower, such as drift."),
    "downsample": (click.IntRange(min=1), "K", "Filter, keep one row in K; or one frame."),
    "resize": (str, "N|HxW", "Average each frame down to this many pixels."),
    "frame_table": (str, "FILE", "A table with a row for each frame, for --covariates and such."),
    "variable": (str, "NAME", "The array to take from a file of several."),
    "sheet": (str, "NAME", "The sheet to take from a workbook of several."),
    "separator": (str, "SIGN", "The sign between cells, or 'tab' or 'space'."),
    "decimal": (str, "MARK", "The decimal mark: '.' or ','."),
    "dayfirst": (bool, "true|false", "Whether 01/02/2024 is the first of February."),
    "encoding": (str, "NAME", "The text's encoding, such as cp1251."),
    "header": (bool, "true|false", "Whether the first row names the columns."),
    "skip_rows": (click.IntRange(min=0), "N", "Lines, rows or frames to pass over at the top."),
    "max_gap": (float, "STEPS", "The longest wait that does not start a new sequence."),
}
_FLAGS = [
    *(
        click.option(f"--{name}", multiple=True, metavar="A[,B]", help=text)
        for name, text in _LISTS.items()
    ),
    click.option("--transpose/--no-transpose", default=None, help="Time runs across the file."),
    click.option("--grey/--no-grey", default=None, help="Give frames one colour, or three."),
    *(
        click.option(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)
        for name, (kind, metavar, text) in _VALUES.items()
    ),
]
NAMES = (*_LISTS, "transpose", "grey", *_VALUES)
_MODELS = {name.lower(): home for name, home in ESTIMATORS.items()}


def reading_flags(command: F) -> F:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def input_files(files: Sequence[str], flags: Mapping[str, Any]) -> list[Path]:
    """The files that `read_files` may read, without opening them."""
    from undercause.readers.paths import find_files

    found = find_files(files, video=True)[0]
    with suppress(InputError):  # Which kind a mixed folder gives may be up to a saved model.
        found += find_files(files)[0]
    tables = [
        Path(flags[name]).expanduser() for name in ("frame_table", "ahead") if flags.get(name)
    ]
    return found + [path for path in tables if path.exists()]


def reading_options(
    flags: Mapping[str, Any], remembered: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that a model remembers and no flag overrides, and those of the flags."""
    given = {name: flags[name] for name in NAMES if flags[name] not in (None, ())}
    for name in given.keys() & _LISTS.keys():
        given[name] = [item for value in given[name] for item in value.split(",") if item.strip()]
    inherited = {name: value for name, value in remembered.items() if name not in given}
    if unknown := inherited.keys() - NAMES:
        raise InputError(
            f"The model was fitted with reading options that this version lacks "
            f"({', '.join(sorted(unknown))}). Upgrade undercause."
        )
    return inherited, given


def read_files(
    files: Sequence[str],
    flags: Mapping[str, Any],
    remembered: Mapping[str, Any] | None = None,
    *,
    quiet: bool = False,
    optional: Sequence[str] = (),
) -> "Data":
    """Read with the options that a model remembers, overridden by any flags, and show the notes."""
    from undercause.readers import read
    from undercause.readers.columns import NoColumnError
    from undercause.readers.paths import natural_key

    inherited, given = reading_options(flags, remembered or {})
    while True:
        try:
            # The shell expands a pattern to 1, 10, 2; sorting gives what a quoted pattern would.
            data = read(sorted(files, key=natural_key), **inherited, **given)
            break
        except NoColumnError as error:
            if error.option == "exclude" and error.name in inherited.get("exclude", ()):
                # New files need not have the labels that the fit left out.
                inherited["exclude"] = [name for name in inherited["exclude"] if name != error.name]
                continue
            if error.option in inherited and error.option in optional:
                del inherited[error.option]
                continue
            if error.option in inherited:
                error.add_note(f"The model remembers this option; --{error.option} '' clears it.")
            raise
    if not quiet:
        show_notes(data.notes)
    return data


def _count_or_auto(text: str) -> int | str:
    if text == "auto":
        return text
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a whole number nor 'auto'.") from None


def _count(help: str) -> dict[str, Any]:
    return {"type": _count_or_auto, "metavar": "N", "help": help}


def _pair(text: str) -> list[str]:
    if len(pair := [name.strip() for name in next(csv.reader([text]), [])]) != 2:
        raise ValueError(f"{text!r} is not SOURCE,TARGET. Repeat the flag for more edges.")
    return pair


def _target(text: str) -> tuple[str, str]:
    label, _, name = (part.strip() for part in text.rpartition("="))
    if not (label and name):
        raise ValueError(f"{text!r} is not DOMAIN=NAME. Repeat the flag for more targets.")
    return label, name


def _pairs(help: str) -> dict[str, Any]:
    return {"type": _pair, "multiple": True, "metavar": "SOURCE,TARGET", "help": help}


# The estimator checks the values, so that its rules stand in one place.
_ESTIMATOR_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "n_latents": ("--latents", _count("How many latents to find.")),
    "lags": ("--lags", _count("How many past steps act on the present.  [default: 2]")),
    "stride": ("--stride", _count("Rows between those steps.  [default: auto]")),
    "context": (
        "--context",
        {"type": int, "metavar": "N", "help": "Rows on each side that a row's latents also read."},
    ),
    "regimes": ("--regimes", _count("Find so many unlabelled regimes, or choose with auto.")),
    "n_changing": ("--changing", _count("Latents whose dynamics may differ by domain.")),
    "n_observation": (
        "--observation",
        {"type": int, "metavar": "N", "help": "Latents that depend on the domain, not the past."},
    ),
    "reference": ("--reference", {"metavar": "LABEL", "help": "SuaVE: a domain without edges."}),
    "control": ("--control", {"metavar": "LABEL", "help": "SuaVE: the untreated domain."}),
    "targets": (
        "--targets",
        {
            "type": _target,
            "multiple": True,
            "metavar": "DOMAIN=NAME",
            "help": "With --control: the latent that a domain hits.",
        },
    ),
    "segments": (
        "--segments",
        {"type": int, "metavar": "N", "help": "SuaVE: cut each recording into N domains."},
    ),
    "same_step": (
        "--same-step/--no-same-step",
        {"default": None, "help": "Allow edges within a step.  [default: yes]"},
    ),
    "forbidden": ("--forbidden", _pairs("An edge that cannot be; * stands for any text.")),
    "required": ("--required", _pairs("An edge that must be.")),
    "min_strength": ("--min-strength", {"type": float, "help": "The weakest edge to accept."}),
    "mixing": ("--mixing", {"help": "How latents become channels, such as auto, linear or none."}),
    "sensors": ("--sensors", {"help": "auto, exact, noisy or counts.  [default: auto]"}),
    "method": ("--method", {"help": "likelihood, or the papers' elbo.  [default: likelihood]"}),
    "n_restarts": ("--restarts", _count("Fits from different starts; the best is kept.")),
    "max_steps": ("--max-steps", _count("The most training steps for each restart.")),
    "random_state": (
        "--seed",
        {"type": click.IntRange(0, 2**32 - 1), "metavar": "S", "help": "Makes the fit repeatable."},
    ),
    "n_jobs": ("--jobs", {"type": int, "metavar": "N", "help": "Cores to use.  [default: all]"}),
    "verbose": (
        "--verbose/--quiet",
        {"default": None, "help": "Show progress.  [default: on a terminal]"},
    ),
}


def fit_flags(command: F) -> F:
    for name, (flag, settings) in reversed(_ESTIMATOR_FLAGS.items()):
        command = click.option(flag, name, **settings)(command)
    return click.option(
        "--model",
        type=click.Choice(list(_MODELS), case_sensitive=False),
        default="tdrl",
        show_default=True,
        help="tdrl for effects over time; suave for same-step effects that differ by domain.",
    )(command)


def build_estimator(flags: Mapping[str, Any], **defaults: Any) -> "Estimator":
    use_compilation_cache()
    estimator: Estimator = resolve_name(_MODELS[flags["model"]])()
    given = {name: flags[name] for name in _ESTIMATOR_FLAGS if flags[name] not in (None, ())}
    if pairs := given.get("targets"):
        given["targets"] = {label: [n for own, n in pairs if own == label] for label, _ in pairs}
    for name in given.keys() - estimator.get_params().keys():
        raise click.UsageError(
            f"{_ESTIMATOR_FLAGS[name][0]} does not apply to --model {flags['model']}."
        )
    return estimator.set_params(**(defaults | given))


def foreign_to(estimator: str) -> set[str]:
    """The estimators' arguments that this one does not have."""
    return _ESTIMATOR_FLAGS.keys() - resolve_name(ESTIMATORS[estimator])().get_params().keys()


def as_words(command: click.Command, values: Mapping[str, Any]) -> Iterator[str]:
    """The flags that give the command's options these values."""
    for option in command.params:
        value = values.get(option.name or "")
        if not isinstance(option, click.Option) or value is None or value == option.default:
            continue
        if option.is_flag:
            yield from (option.opts if value else option.secondary_opts)[:1]
            continue
        for own in value if option.multiple else [value]:
            if isinstance(own, list):
                own = ",".join('"{}"'.format(name.replace('"', '""')) for name in own)
            yield from (option.opts[0], "=".join(own) if isinstance(own, tuple) else str(own))
