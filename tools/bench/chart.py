"""Draws each contestant's time as a multiple of ours."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .kernels import Row


def draw(rows: list[Row], title: str, path: Path) -> None:
    base, *others = dict.fromkeys(name for row in rows for name in row.times)
    figure = Figure(figsize=(9, 1.5 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(others, "osD^v", strict=False):
        points = [
            (row.times[name][0] / row.times[base][0], i)
            for i, row in enumerate(rows)
            if name in row.times
        ]
        ratios, places = zip(*points, strict=True)
        axes.scatter(ratios, places, label=name, marker=marker, s=26, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"Time as a multiple of {base}'s (right of the line is slower)")
    axes.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="0.9")
    axes.set_title(title, fontsize=10)
    if others:
        axes.legend(fontsize=8)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tilewright"}):
        figure.savefig(path, metadata={"Date": None})
