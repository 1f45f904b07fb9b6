"""Each benchmark is `python -m benchmarks.NAME`. It prints a table, and then its figures as one line of JSON."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("VOUCHLINE_DATA") or Path(__file__).parents[2] / "shared" / "data")


def report(table: Sequence[Sequence[Any]], figures: dict[str, Any]) -> None:
    """The table's first row is its header."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*table, strict=True)]
    for first, *rest in table:
        print(f"{first:<{widths[0]}}", *(f"{cell:>{w}}" for cell, w in zip(rest, widths[1:], strict=True)), sep="   ")
    print(json.dumps(figures))
