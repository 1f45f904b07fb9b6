"""The line by which a problem chooses its own result predicate and time: `% vouchline: decides=works/2 seconds=30`.

It is part of the problem's text, so the trace has it, and the solver's events need no field for it.
"""

import re
from typing import NamedTuple

MAX_SECONDS = 120
PREDICATE = r"[a-z][A-Za-z0-9_]*/[0-9]{1,2}"

_LINE = re.compile(r"^[ \t\ufeff]*% *vouchline:(.*)$", re.MULTILINE)


class Settings(NamedTuple):
    """What a problem chooses. None leaves it to the app."""

    decides: str | None = None
    seconds: float | None = None

    def added_to(self, text: str) -> str:
        """A program or a problem in words with these settings. They go last, so that no line changes its number."""
        chosen = [f"{name}={value}" for name, value in self._asdict().items() if value is not None]
        return f"{text}\n% vouchline: {' '.join(chosen)}" if chosen else text


def settings_in(text: str) -> Settings:
    """The settings of a text. A later one overrides an earlier. Raises ValueError for one that cannot be read."""
    found = Settings()
    for word in " ".join(_LINE.findall(text)).split():
        if decides := re.fullmatch(f"decides=({PREDICATE})", word):
            found = found._replace(decides=decides[1])
        elif (seconds := re.fullmatch(r"seconds=([0-9]+(\.[0-9]+)?(e-[0-9]+)?)", word)) and float(seconds[1]):
            found = found._replace(seconds=float(seconds[1]))
        else:
            raise ValueError(f"{word[:80]!r} is no setting; write `% vouchline: decides=works/2 seconds=30`")
    return found


def without_settings(text: str) -> str:
    return _LINE.sub("", text).rstrip() if _LINE.search(text) else text
