"""Writes the table in docs/operators.md from the library's registry."""

import itertools
from pathlib import Path

from tilewright import _native

PAGE = Path(__file__).parents[1] / "docs/operators.md"
_START = "<!-- The rest is written by tools/operator_table.py. -->\n"


def page() -> str:
    text = PAGE.read_text().partition(_START)[0] + _START
    for domain, rows in itertools.groupby(_native.operators(), lambda row: row[0]):
        listed = list(rows)
        text += f"\n## {domain or 'The standard domain'}: {len(listed)}\n\n"
        text += "| Family | Operators |\n|---|---|\n"
        for title, family in itertools.groupby(listed, lambda row: row[1]):
            text += f"| {title} | {', '.join(_entry(*row[2:]) for row in family)} |\n"
    return text


def _entry(name: str, attributes: str) -> str:
    """With the attributes that may have only some values."""
    limited = [word.split("=") for word in attributes.split() if "=" in word]
    groups = itertools.groupby(limited, lambda pair: pair[0])
    limits = "; ".join(f"`{key}` {'/'.join(pair[1] for pair in pairs)}" for key, pairs in groups)
    return f"{name} ({limits})" if limits else name


if __name__ == "__main__":
    PAGE.write_text(page())
