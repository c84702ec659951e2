"""`plot.py FILE` draws the samples on its standard input, given by kind, recorder and runtime."""

import json
import statistics
import sys

import matplotlib
from matplotlib.figure import Figure

TITLES = {"read": "Recording a read", "replay": "Replaying it"}
COLOURS = {"trio": "#0072b2", "asyncio": "#e69f00", "threads": "#009e73"}

matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "costs"}
figure = Figure(figsize=(9, 3.6), layout="constrained")
panels = figure.subplots(1, 2, sharex=True, sharey=True)
for axes, (kind, recorders) in zip(panels, json.load(sys.stdin).items(), strict=True):
    for place, (runtime, colour) in enumerate(COLOURS.items(), -1):
        found = {row: each[runtime] for row, each in enumerate(recorders.values()) if runtime in each}
        rows = [row + place / 4 for row in found]
        axes.hlines(rows, list(map(min, found.values())), list(map(max, found.values())), color=colour)
        axes.scatter(list(map(statistics.median, found.values())), rows, color=colour, label=runtime)
    axes.set(title=TITLES[kind], xscale="log", xlabel="µs a call: median and range", axisbelow=True)
    axes.set_yticks(range(len(recorders)), list(recorders))
    axes.set_ylim(len(recorders) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(axis="x", alpha=0.3)
panels[-1].legend(loc="upper right")
figure.savefig(sys.argv[1], metadata={"Date": None})
