"""Each condition's differences from a baseline, with their intervals."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from undercause.diagnostics.comparison import ASPECTS
from undercause.diagnostics.significance import FALSE_DISCOVERY_RATE
from undercause.report import chart

DOMAINS_MOST, VARIABLES_MOST, LINES_MOST = 12, 6, 48
UNITS = ("level", "noise, log ratio", "mechanism")


def differences(table: pd.DataFrame) -> chart.Chart:
    """A forest plot of what `compare` gives: each domain's first variables, by aspect."""
    domains = list(table["domain"].unique())
    domains = [domains[place] for place in chart.in_natural_order(domains)][:DOMAINS_MOST]
    each = min(VARIABLES_MOST, LINES_MOST // len(domains), table["rank"].max())
    table = table[table["domain"].isin(domains) & (table["rank"] <= each)]
    y = (each + 1.2) * table["domain"].map(domains.index) + table["rank"]
    table, heads = table.assign(y=y.astype(float)), (each + 1.2) * np.arange(len(domains))

    def draw(ax: Axes) -> None:
        lines = table[table["aspect"] == ASPECTS[0]]
        ax.set_yticks(
            [*heads, *lines["y"]], chart.labels(domains, 18) + chart.labels(lines["variable"], 14)
        )
        for text in ax.get_yticklabels()[: len(domains)]:
            text.set_fontweight("bold")
        ax.set(ylim=(table["y"].max() + 0.8, -0.8), xticks=[])
        chart.tidy(ax, spines=())
        ax.tick_params(length=0)
        for place, (aspect, unit) in enumerate(zip(ASPECTS, UNITS, strict=True)):
            panel = ax.inset_axes((place / 3 + 0.02, 0, 0.29, 1), ylim=ax.get_ylim(), yticks=[])
            own = table[table["aspect"] == aspect].dropna(subset="change")
            sure = own["q_value"] < FALSE_DISCOVERY_RATE
            colours = np.where(sure, np.where(own["rank"] == 1, chart.RED, chart.BLUE), chart.GREY)
            for head in heads[::2]:
                panel.axhspan(head - 0.6, head + each + 0.6, color=chart.PALE, linewidth=0)
            panel.axvline(0, color=chart.GREY, linewidth=0.6)
            panel.hlines(own["y"], own["low"], own["high"], colours.tolist(), linewidth=1.2)
            faces = np.where(sure, colours, "white")
            panel.scatter(own["change"], own["y"], 14, faces, edgecolors=colours.tolist(), zorder=3)
            panel.xaxis.set_major_locator(ticker.MaxNLocator(3))
            chart.tidy(panel, unit, spines=("bottom",))

    height = 0.17 * (each + 1.2) * len(domains) + 0.7
    return chart.Chart(draw, chart.WIDE, height, "What differs from the baseline, with intervals")
