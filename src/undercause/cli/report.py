"""`undercause report`: a saved model and some recordings as one page."""

from pathlib import Path
from typing import Any

import click

from undercause.cli.console import say
from undercause.cli.outputs import check_outputs, force_flag, staged
from undercause.cli.process import use_compilation_cache
from undercause.cli.reading_flags import input_files, read_files, reading_flags


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--out", type=Path, required=True, metavar="OUT.html", help="File to write.")
@force_flag
@reading_flags
def report(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write one offline page on a saved model and recordings.

    MODEL is a model file, or the folder that fit wrote. The verdicts and the graph are the model's;
    the latents and the checks of fit are those of these files, which are read as in transform.
    """
    if model.is_dir():
        model = model / "model.safetensors"
    inputs = [path for path in (model, *input_files(files)) if path.exists()]
    check_outputs(out.parent, [out.name], force=force, inputs=inputs)

    use_compilation_cache()
    from undercause.estimators.loading import load

    fitted = load(model)
    data = read_files(files, flags, fitted.read_options_)
    with staged(out.parent, force=force) as folder:
        fitted.report(folder / out.name, data)
    say(f"Wrote {out}")
