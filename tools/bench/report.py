"""Turns the benchmark's rows into Markdown tables."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, product

from .kernels import DAWN, OURS, Row
from .memory import MIB

# Smaller tensors stay in a cache, where a copy from memory is no ceiling.
_LARGE_BYTES = 64 * MIB


@dataclass
class Figures:
    """One measure of one model: each contestant's value, or why it has none."""

    name: str
    values: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


class Sheet:
    """Gathers all that the contestants measure of one model into rows."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._rows: dict[tuple[str, str], Figures] = {}
        self.absent: dict[str, str] = {}

    def add(self, contestant: str, measured: dict[str, dict[str, float]]) -> None:
        """By the title of a table, and then by what follows the model's name in a row."""
        for title, values in measured.items():
            for detail, value in values.items():
                row = Figures(f"{self._model} {detail}".strip())
                self._rows.setdefault((title, detail), row).values[contestant] = value

    def rows(self) -> Iterator[tuple[str, Figures]]:
        """The first has the absent."""
        rows = [(title, row) for (title, _), row in self._rows.items()]
        rows = rows or [("not measured", Figures(self._model))]
        rows[0][1].absent = self.absent
        yield from rows


@dataclass
class Results:
    hardware: str
    versions: dict[str, str]
    copy_gb_per_s: float = 0
    gflop_per_s: float = 0
    sections: dict[str, list[Row]] = field(default_factory=dict)
    version: int = 1
    models: dict[str, list[Figures]] = field(default_factory=dict)

    def is_impossible(self, row: Row, contestant: str) -> bool:
        """Whether it is so far above a ceiling that its timing must be broken."""
        if self.copy_gb_per_s and (self.copy_share(row, contestant) or 0) > 1.5:
            return True
        # Matrix units go past the ceiling, and so may a convolution that saves multiplications.
        rate = row.flops / row.times[contestant][0] / 1e3
        return "float16" not in row.name and rate > 5 * self.gflop_per_s

    def copy_share(self, row: Row, contestant: str) -> float | None:
        """Its speed as a share of a copy's, for a case that memory bounds."""
        if row.bytes < _LARGE_BYTES or row.flops > 2 * row.bytes:
            return None
        if "memcpy" in row.times:
            return row.times["memcpy"][0] / row.times[contestant][0]
        return (
            row.bytes / row.times[contestant][0] / 1e3 / self.copy_gb_per_s
            if self.copy_gb_per_s
            else None
        )


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join("| " + " | ".join(line) + " |" for line in [header, rule, *lines])


def _time(row: Row, contestant: str) -> str:
    if contestant not in row.times:
        return "absent" if contestant in row.absent else ""
    return _number(*row.times[contestant])


def _number(value: float, spread: float) -> str:
    return (f"{value:,.0f}" if value >= 100 else f"{value:.1f}") + (
        f" ±{spread / 2:.0%}" if spread >= 0.1 else ""
    )


def _rate(results: Results, row: Row, contestant: str) -> str:
    if (share := results.copy_share(row, contestant)) is not None:
        return f"{share:.0%} of copy"
    return f"{row.flops / row.times[contestant][0] / 1e3:,.0f} GFLOP/s" if row.flops else ""


def _ours(row: Row) -> list[str]:
    return [name for name in row.times if name.startswith(OURS)]


def _best_peer(row: Row) -> float | None:
    return min(
        (
            time
            for name, (time, _) in row.times.items()
            if name not in [*_ours(row), DAWN, "memcpy"]
        ),
        default=None,
    )


def peers_table(results: Results, rows: list[Row]) -> str:
    ours = _ours(rows[0])
    names = list(dict.fromkeys(name for row in rows for name in [*row.times, *row.absent]))
    header = ["Microseconds", *names, *(f"Rate, {name.split()[-1]}" for name in ours)]
    return _table(
        header,
        (
            [
                row.name,
                *(_time(row, name) for name in names),
                *(_rate(results, row, name) for name in ours),
            ]
            for row in rows
        ),
    )


def summary(results: Results, rows: list[Row]) -> str:
    """For each kind of operation, geometric means and the worst case."""
    lines = []
    for contestant in _ours(rows[0]):
        for op in dict.fromkeys(row.op for row in rows):
            some = [row for row in rows if row.op == op]
            shares = [share for row in some if (share := results.copy_share(row, contestant))]
            leads = [peer / row.times[contestant][0] for row in some if (peer := _best_peer(row))]
            lines.append(
                [
                    f"{op}, {contestant.split()[-1]}",
                    str(len(some)),
                    f"{statistics.geometric_mean(shares):.0%} ({min(shares):.0%})"
                    if shares
                    else "",
                    f"{statistics.geometric_mean(leads):.2f} ({min(leads):.2f})" if leads else "",
                ]
            )
    return _table(
        ["Geometric mean (worst)", "Cases", "Share of copy", "Speed over the best peer"], lines
    )


def worst(results: Results, rows: list[Row], count: int = 10) -> list[Row]:
    """By share of a copy's speed, or else by speed over the best peer."""

    def score(row: Row) -> float:
        contestant = _ours(row)[0]
        return (
            results.copy_share(row, contestant)
            or (_best_peer(row) or float("inf")) / row.times[contestant][0]
        )

    return sorted(rows, key=score)[:count]


def models_table(measure: str, rows: list[Figures]) -> str:
    """A lead above 1 is in our favour. Of the modes `PEER, MODE` of a peer, the best counts."""
    names = list(dict.fromkeys(name for row in rows for name in [*row.values, *row.absent]))
    ours = [name for name in names if name.startswith(OURS)]
    peers = dict.fromkeys(name.split(",")[0] for name in names if name not in ours)
    # A contestant's mode in brackets meets only the peers in that mode.
    pairs = [
        (contestant, peer)
        for contestant, peer in product(ours, peers)
        if contestant.partition("(")[2] == peer.partition("(")[2] and "each run" not in measure
    ]
    sign = -1 if measure.endswith("a second") else 1

    def lead(row: Figures, contestant: str, peer: str) -> float:
        theirs = [value for name, value in row.values.items() if name.split(",")[0] == peer]
        own = row.values.get(contestant, 0)
        leads = ((value / own) ** sign for value in theirs if value > 0 and own > 0)
        return min(leads, default=0)

    def cell(row: Figures, name: str) -> str:
        if name not in row.values:
            return "absent" if name in row.absent else ""
        value = row.values[name]
        return f"{value:,}" if isinstance(value, int) else _number(value, row.spreads.get(name, 0))

    leads = [[lead(row, *pair) for pair in pairs] for row in rows]
    lines = [
        [row.name, *(cell(row, name) for name in names), *(f"{x:.2f}" if x else "" for x in some)]
        for row, some in zip(rows, leads, strict=True)
    ]
    if pairs and len(rows) > 1:
        columns = ([x for x in column if x] for column in zip(*leads, strict=True))
        means = [f"{statistics.geometric_mean(x):.2f} ({len(x)})" if x else "" for x in columns]
        lines.append(["Geometric mean (models)", *[""] * len(names), *means])
    titles = [
        f"Lead of {contestant.partition(' (')[0].split()[-1]} over {peer}"
        for contestant, peer in pairs
    ]
    return _table(["Model", *names, *titles], lines)


def markdown(results: Results) -> str:
    parts = [
        f"{results.hardware}; "
        + ", ".join(f"{name} {version}" for name, version in results.versions.items())
    ]
    if results.copy_gb_per_s:
        parts.append(f"A copy moves {results.copy_gb_per_s:,.0f} GB/s, read plus written.")
    if results.gflop_per_s:
        parts.append(f"The fastest large float32 product does {results.gflop_per_s:,.0f} GFLOP/s.")
    for section, rows in results.sections.items():
        parts.append(f"## {section.title()}")
        if section == "techniques":
            lines = (
                [
                    f"{row.variant}: {row.name}",
                    *(_time(row, name) for name in row.times),
                    f"{row.times[f'{OURS} without'][0] / row.times[f'{OURS} with'][0]:.2f}",
                ]
                for row in rows
            )
            parts.append(_table(["Microseconds", "With", "Without", "Gain"], lines))
        elif section == "variants":
            parts += [
                _table(
                    [row.name, "Microseconds"],
                    ([name.removeprefix(OURS + " "), _time(row, name)] for name in row.times),
                )
                for row in rows
            ]
        elif rows:
            parts += [
                peers_table(results, worst(results, rows) if section == "sweep" else rows),
                summary(results, rows),
            ]
    for measure, figures in results.models.items():
        parts += [f"## Models: {measure}", models_table(measure, figures)]
    everything: list[Row | Figures] = [
        *chain(*results.sections.values()),
        *chain(*results.models.values()),
    ]
    reasons = {
        f"- {name}, {row.name}: {reason}"
        for row in everything
        for name, reason in row.absent.items()
    }
    return (
        "\n\n".join([*parts, *(["## Absent", "\n".join(sorted(reasons))] if reasons else [])])
        + "\n"
    )
