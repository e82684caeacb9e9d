"""`undercause clean`: a recording without some of its latents."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.applying import load_model
from undercause.cli.console import say
from undercause.cli.flags import input_files, read_files, reading_flags, reading_options
from undercause.cli.outputs import force_flag, staged
from undercause.errors import InputError, listing, printable

if TYPE_CHECKING:
    import numpy as np

    from undercause.data.container import Data

FOLLOWS = 0.2  # The least correlation that makes a latent like a signal.
OF_THE_FIT = ("crop", "highpass", "downsample")


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--remove", multiple=True, metavar="z3[,z7]", help="Latents to take out.")
@click.option("--like", multiple=True, metavar="SIGNAL", help="Take out the latent most like it.")
@click.option("-o", "--out", type=Path, required=True, metavar="OUT", help="File to write.")
@force_flag
@reading_flags
def clean(model: Path, file: Path, out: Path, force: bool, **flags: Any) -> None:
    """Write a recording without the part that some latents explain, such as blinks.

    MODEL is a model file, or the folder that fit wrote. OUT's ending picks the format: .edf, .fif
    or a table. It has all the rows and signals of FILE, unfiltered and at their own rate.
    """
    from undercause.cli.recordings import WRITERS, Recording, write_recording

    fitted = load_model(model, input_files([str(file)], flags), out, force, ".csv", *WRITERS)
    if not fitted._fitted().observation.names:
        raise InputError("clean writes channels, not video. In Python, remove gives the frames.")
    inherited, given = reading_options(flags, fitted.read_options_)
    for name in given.keys() & {"crop", "downsample"}:
        raise InputError(f"clean writes every row of the recording. Leave out {name}=.")
    options = inherited | given
    if options.get("downsample", 1) > 1 and fitted._fitted().context:
        raise InputError(
            "This model reads neighbouring rows at a lower rate than the recording's. To clean, "
            "fit it without --downsample."
        )
    kept = {name: own for name, own in inherited.items() if name not in OF_THE_FIT}
    recording = Recording.of(file, lambda **more: read_files([str(file)], flags | more, kept))
    data = _as_fitted(recording.data, fitted, options.get("highpass"))
    names = _listed(flags["remove"], fitted.latent_names_)
    for signal in _listed(flags["like"], [*data.channels, *data.set_aside]):
        names.append(_most_like(fitted, data, signal))
    if fitted._findings.encoder == "linear" and options.get("highpass"):
        data = _levelled(recording.data, fitted)  # A linear map takes out the slow part too.
    change = fitted.remove(data, names).values - data.values
    with staged(out.parent, out.name, force=force) as folder:
        write_recording(recording, _by_channel(data, change), folder / out.name)
    without = listing(dict.fromkeys(names)) if names else "any change"
    say(f"Wrote {len(data):,} rows to {out}, without {without}.")


def _listed(values: tuple[str, ...], known: list[str]) -> list[str]:
    each = ([value] if value in known else value.split(",") for value in values)
    return [name.strip() for own in each for name in own if name.strip()]


def _own_channels(data: "Data", fitted: Any) -> "Data":
    """With the model's channels, and all the other signals set aside."""
    import numpy as np

    from undercause.data.checks import folded

    columns = dict(zip(data.channels, np.asarray(data.values).T, strict=True)) | data.set_aside
    wanted = set(map(folded, fitted._fitted().observation.names))
    if not (own := [name for name in columns if folded(name) in wanted]):
        return data
    values = np.column_stack([columns.pop(name) for name in own])
    return data._replace(values=values.astype(float), channels=own, set_aside=columns)


def _as_fitted(data: "Data", fitted: Any, highpass: float | None) -> "Data":
    from undercause.readers.resample import highpassed

    return highpassed(_own_channels(data, fitted), highpass or None)


def _levelled(data: "Data", fitted: Any) -> "Data":
    """Without each sequence's mean, which the fit never saw."""
    import pandas as pd

    data = _own_channels(data, fitted)
    means = pd.DataFrame(data.values).groupby(data.sequences).transform("mean").to_numpy()
    return data._replace(values=data.values - means)


def _most_like(fitted: Any, data: "Data", signal: str) -> str:
    """A latent counts only as far as it repeats, since an eye channel also sees the brain."""
    sizes = fitted.correlate(data, signal).iloc[0].fillna(0).abs()
    weighed = sizes * fitted.diagnosis_.latents["reliability"].fillna(1).clip(0)
    found = sizes[weighed.sort_values(ascending=False).index]
    text = ", ".join(f"{name} {value:.2f}" for name, value in found[:3].items())
    if found.iloc[0] < FOLLOWS:
        raise InputError(
            f"No latent follows {signal!r}; the nearest correlate {text}. To take one out "
            "all the same, name it in --remove."
        )
    click.echo(printable(f"Most like {signal}: {text}."))
    return found.index[0]


def _by_channel(data: "Data", change: "np.ndarray") -> Mapping[str, "np.ndarray"]:
    import numpy as np

    pairs = zip(data.channels, np.nan_to_num(change).T, strict=True)
    return {name: own for name, own in pairs if own.any()}
