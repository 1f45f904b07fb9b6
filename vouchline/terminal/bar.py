"""How a line of progress looks, drawn with rich."""

from datetime import timedelta
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_BAR_WIDTH = 16
_DESCRIPTION_WIDTH = 30


class Bar:
    """One line on a terminal, which can be drawn and erased any number of times."""

    def __init__(self, terminal: TextIO) -> None:
        console = Console(file=terminal, force_terminal=True, force_interactive=True)
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def draw(self, description: str, done: int, total: int | None, unit: str, seconds: float) -> None:
        """Draw the description, a bar, the count and the time so far. With no total, the bar pulses."""
        figures = str(timedelta(seconds=int(seconds)))
        if unit and total is not None:
            figures = f"{done:,} of {total:,} {unit}  {figures}"
        elif unit and done:
            figures = f"{done:,} {unit}  {figures}"
        row = Table.grid(padding=(0, 1))
        row.add_column(no_wrap=True, max_width=_DESCRIPTION_WIDTH)
        row.add_column(no_wrap=True)
        row.add_column(no_wrap=True)
        row.add_row(Text(_escaped(description)), ProgressBar(total, done, width=_BAR_WIDTH), Text(figures))
        self._live.update(row)
        self._live.start()
        self._live.refresh()

    def erase(self) -> None:
        self._live.stop()


def _escaped(text: str) -> str:
    """Spell out control characters, which a file's name may hold and a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
