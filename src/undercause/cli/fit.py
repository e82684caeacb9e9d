"""`undercause fit`: from recordings to a model, its latents and its edges."""

import logging
import secrets
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.console import say, show_notes
from undercause.cli.flags import (
    as_words,
    build_estimator,
    fit_flags,
    foreign_to,
    input_files,
    read_files,
    reading_flags,
)
from undercause.cli.outputs import check_outputs, claimed, force_flag, staged
from undercause.errors import InputError
from undercause.files import write_atomically

if TYPE_CHECKING:
    from undercause.data.container import Data
    from undercause.diagnostics.advice import Advice
    from undercause.estimators.base import Estimator
    from undercause.training.resume import RestartCache

_TABLES = ("model.safetensors", "latents.csv", "edges.csv")
RESULTS = (*_TABLES, "graph.graphml", "graph.dot", "report.html")
SMOOTHED, REGIMES, REGIME_EDGES = OPTIONAL = ("smoothed.csv", "regimes.csv", "regime_edges.csv")
RESTARTS = ".restarts"
CONNECT_SECONDS = 10

Views = dict[str, Callable[[Path], object]]


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--out", type=Path, required=True, metavar="DIR", help="Folder for results.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to run the restarts on.")
@force_flag
@fit_flags
@reading_flags
def fit(
    files: tuple[str, ...], out: Path, scheduler: str | None, force: bool, **flags: Any
) -> None:
    """Fit a model to recordings, and print its summary.

    Each FILE is a file, a folder or a glob. Writes model.safetensors, latents.csv, edges.csv,
    graph.graphml, graph.dot and report.html; smoothed.csv if the sensors have noise or cells are
    missing; and regimes.csv and regime_edges.csv with --regimes. If the fit is stopped, the same
    command goes on from its finished restarts.
    """
    check_outputs(out, (*RESULTS, *OPTIONAL), force=force, inputs=input_files(files, flags))
    with claimed(out):
        data, model = read_files(files, flags), build_estimator(flags)
        with on_cluster(scheduler), keeping_restarts(model, out) as cache:
            model.fit(data)
            if cache.reused:
                say(f"Went on from {cache.reused} finished restart(s) of an earlier run.")
            save(model, data, out, {}, force=force)
    from undercause.report.summary import summary

    # After saving, so that a closed pipe cannot lose the fit.
    click.echo(summary(model._found(), model._method_type.doubts, _command))


def _command(step: "Advice") -> str:
    """This command again, with the advice followed."""
    context = click.get_current_context()
    given = context.params | step.settings | step.reading | {"force": True}
    if step.estimator:
        given |= dict.fromkeys(foreign_to(step.estimator)) | {"model": step.estimator.lower()}
    return shlex.join(
        ["undercause", "fit", *context.params["files"], *as_words(context.command, given)]
    )


def save(model: "Estimator", data: "Data", out: Path, views: Views, *, force: bool) -> None:
    """Write all results at once, so that a run that is killed leaves none in the next one's way.

    The saved model can give the graph, the report and other `views` again, so these may fail.
    """
    from undercause.cli import tables

    show_notes(model.notes_)
    views = {
        "graph.graphml": model.graph_.to_graphml,
        "graph.dot": model.graph_.to_dot,
        "report.html": lambda path: model.report(path, data),
    } | views
    if tables.has_smoothed(model, data):
        views[SMOOTHED] = lambda path: tables.write_smoothed(model, data, path)
    if model.get_params().get("regimes") is not None:
        views[REGIMES] = lambda path: tables.write_regimes(model, data, path)
        views[REGIME_EDGES] = lambda path: tables.write_regime_edges(model, path)
    failures = {}
    with staged(out, force=force) as folder:
        tables.write_fit(model, data, folder)
        for name, write in views.items():
            try:
                write(folder / name)
            except Exception as error:
                (folder / name).unlink(missing_ok=True)
                cause = error.strerror if isinstance(error, OSError) else error
                failures[name] = f"{type(error).__name__}: {cause}"
    for name in set(OPTIONAL) - views.keys() | failures.keys() if force else ():
        (out / name).unlink(missing_ok=True)  # An earlier fit's file must not pass for this one's.
    for name, cause in failures.items():
        show_notes([f"The model is saved, but {out / name} could not be written ({cause})."])
    say(
        f"Wrote {', '.join([*_TABLES, *(name for name in views if name not in failures)])} to {out}"
    )


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Run: pip install 'undercause[dask]'") from None
    logging.disable(logging.ERROR)  # Dask and its event loop log whole tracebacks.
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with: dask worker {address}")
        yield


@contextmanager
def keeping_restarts(model: "Estimator", out: Path) -> Iterator["RestartCache"]:
    """Keep them in `out` until the results are written. A seed that was drawn is kept with them."""
    from undercause.training.resume import resumable

    folder = out / RESTARTS
    with resumable(folder) as cache:
        if model.random_state is None:
            model.set_params(random_state=_seed(folder / "seed"))
        finished = False
        try:
            yield cache
            finished = True
        finally:
            if finished or not any(folder.glob("*.npz")):
                shutil.rmtree(folder, ignore_errors=True)


def _seed(path: Path) -> int:
    with suppress(OSError, ValueError):
        return abs(int(path.read_text()))
    write_atomically(path, str(seed := secrets.randbelow(2**31)).encode())
    return seed
