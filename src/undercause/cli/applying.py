"""The commands that apply a saved model to files: transform, score, adapt, compare and report."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.console import say
from undercause.cli.flags import F, input_files, read_files, reading_flags
from undercause.cli.outputs import check_ending, check_outputs, force_flag, staged
from undercause.cli.process import use_compilation_cache
from undercause.errors import printable

if TYPE_CHECKING:
    from undercause.data.container import Data


as_domain_flag = click.option(
    "--as-domain", metavar="LABEL", help="Take every row to be from this domain, or regime."
)


def model_and_files(output: str) -> Callable[[F], F]:
    """The arguments `MODEL FILE... -o output`, with --force and the reading flags."""

    def decorate(command: F) -> F:
        for step in (
            reading_flags,
            force_flag,
            click.option(
                "-o", "--out", type=Path, required=True, metavar=output, help="File to write."
            ),
            click.argument("files", nargs=-1, required=True, metavar="FILE..."),
            click.argument("model", type=click.Path(exists=True, path_type=Path)),
        ):
            command = step(command)  # type: ignore[operator]
        return command

    return decorate


def load_and_read(
    model: Path,
    files: Sequence[str],
    out: Path,
    force: bool,
    flags: Mapping[str, Any],
    *endings: str,
) -> tuple[Any, "Data"]:
    """Check the output, open the model, and read the files as the model remembers."""
    fitted = load_model(model, input_files(files, flags), out, force, *endings)
    return fitted, read_like(fitted, files, flags)


def load_model(
    model: Path, inputs: Sequence[Path], out: Path | None, force: bool, *endings: str
) -> Any:
    if model.is_dir():
        model = model / "model.safetensors"
    if out is not None:
        inputs = [path for path in (model, *inputs) if path.exists()]
        check_outputs(out.parent, [out.name], force=force, inputs=inputs)
        check_ending(out, *endings)

    use_compilation_cache()
    from undercause.estimators.registry import load

    return load(model)


def read_like(fitted: Any, files: Sequence[str], flags: Mapping[str, Any]) -> "Data":
    remembered = dict(fitted.read_options_)
    remembered.pop("crop", None)  # It chose the rows to fit on, and is no way of reading others.
    # With --as-domain, the files need not have the column that named the domains in training.
    optional = () if flags.get("as_domain") is None else ("domain",)
    return in_one_domain(read_files(files, flags, remembered, optional=optional), flags)


def in_one_domain(data: "Data", flags: Mapping[str, Any]) -> "Data":
    from undercause.data.checks import as_labels
    from undercause.data.labels import repeated

    if flags.get("as_domain") is None:
        return data
    label = as_labels([flags["as_domain"]], 1, "--as-domain")
    return data._replace(domains=repeated(label, [len(data)]))


@click.command()
@model_and_files("OUT.csv")
def transform(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write the latents of recordings under a saved model.

    MODEL is a model file, or the folder that fit wrote. Files are read with the options that the
    model was fitted with. A flag overrides one, and an empty value (--domain '') clears it.

    An OUT that ends in .npy gets a bare array of rows by latents, which is far faster to write.
    """
    from undercause.cli.tables import write_latents

    fitted, data = load_and_read(model, files, out, force, flags, ".csv", ".npy")
    with staged(out.parent, out.name, force=force) as folder:
        write_latents(fitted, data, folder / out.name)
    say(f"Wrote {len(data)} rows to {out}")


@click.command()
@as_domain_flag
@click.option(
    "--false-alarms", default=0.01, show_default=True, help="The share of normal rows that alarm."
)
@model_and_files("OUT.csv")
def score(
    model: Path, files: tuple[str, ...], out: Path, force: bool, false_alarms: float, **flags: Any
) -> None:
    """Write each row's surprise, an alarm, and the latent and channels most responsible.

    MODEL and the files are as in transform.
    """
    from undercause.cli.tables import write_parts
    from undercause.estimators.streaming import fault_tables

    fitted, data = load_and_read(model, files, out, force, flags, ".csv")
    causes: Counter[tuple[str, ...]] = Counter()
    scored = 0

    def tallied() -> Iterator[Any]:
        nonlocal scored
        for table in fault_tables(fitted._fitted(), fitted._findings, data, false_alarms):
            alarms = table[table["alarm"]].filter(["latent", "channels"])
            causes.update(alarms.itertuples(index=False, name=None))
            scored += table["surprise"].count()
            yield table

    with staged(out.parent, out.name, force=force) as folder:
        write_parts(tallied(), data, folder / out.name)
    say(f"Wrote {len(data)} rows to {out}")
    click.echo(f"{causes.total():,} of {scored:,} scored rows raise an alarm.")
    for cause, _ in causes.most_common(1):  # Video has no channels to name.
        cause = ("no one latent" if cause[0] == "leftover" else cause[0], *cause[1:])
        click.echo(printable(f"Most often responsible: {', with the channels '.join(cause)}."))


@click.command()
@click.option("--as-domain", metavar="LABEL", required=True, help="The new domain's name.")
@model_and_files("NEW_MODEL")
def adapt(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Learn a new domain from a few rows, and save a model that knows it too.

    MODEL and the files are as in transform. Only the new domain's parameters are fitted.
    """
    fitted, data = load_and_read(model, files, out, force, flags, ".safetensors")
    adapted = fitted.adapt(data, domain=flags["as_domain"])
    with staged(out.parent, out.name, force=force) as folder:
        adapted.save(folder / out.name)
    say(f"Wrote {out}")
    moved = adapted.diagnosis_.changes.iloc[-1]
    click.echo(
        "How far each mechanism is from the control's or the average, in units of its noise:"
    )
    click.echo(moved.rename(printable).to_string(float_format="{:.2f}".format))


@click.command()
@click.option(
    "--baseline", metavar="LABEL", help="The domain to measure from.  [default: the control]"
)
@click.option("--on", default="latents", show_default=True, help="latents or channels.")
@model_and_files("OUT.csv")
def compare(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write what differs between each domain and a baseline, with intervals.

    MODEL and the files are as in transform. The model need not know the labels: --domain names a
    column of them, and --domain file makes each file a domain.
    """
    from undercause.cli.tables import write_csv
    from undercause.report.summary import differences

    fitted, data = load_and_read(model, files, out, force, flags, ".csv")
    table = fitted.compare(data, flags["baseline"], on=flags["on"])
    with staged(out.parent, out.name, force=force) as folder:
        write_csv(table, folder / out.name)
    say(f"Wrote {len(table)} rows to {out}")
    click.echo(differences(table))


@click.command()
@model_and_files("OUT.html")
def report(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write one offline page on a saved model and recordings.

    MODEL is a model file, or the folder that fit wrote. The verdicts and the graph are the model's;
    the latents and the checks of fit are those of these files, which are read as in transform.
    """
    fitted, data = load_and_read(model, files, out, force, flags, ".html", ".htm")
    with staged(out.parent, out.name, force=force) as folder:
        fitted.report(folder / out.name, data)
    say(f"Wrote {out}")
