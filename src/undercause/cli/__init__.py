"""The `undercause` command. Commands import the library inside their bodies, for a quick --help."""

import click

from undercause import __version__
from undercause.cli.applying import adapt, compare, report, score, transform
from undercause.cli.clean import clean
from undercause.cli.console import Commands
from undercause.cli.demo import demo
from undercause.cli.fit import fit
from undercause.cli.forecast import forecast
from undercause.cli.inspect import inspect
from undercause.cli.monitor import monitor
from undercause.cli.process import prompt_interrupts
from undercause.cli.simulate import simulate


@click.group(
    cls=Commands,
    commands=[
        *(fit, inspect, transform, clean, score, monitor, forecast),
        *(adapt, compare, report, simulate, demo),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="undercause")
def commands() -> None:
    """Find the hidden causal variables behind a multichannel recording, and their graph."""


def main() -> None:
    with prompt_interrupts():
        commands(prog_name="undercause")
