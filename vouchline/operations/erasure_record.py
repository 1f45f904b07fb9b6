"""The record of an erasure: what it removed, what it left, and what is still to do."""

from collections.abc import Iterable
from dataclasses import dataclass, field

GONE = "gone"
"""Said of a place only after it has been read again."""
WORKERS = "the workers' state and learned memory"
_PARTLY = "only what is named above; see what is to do"
_MOST_LISTED = 10


@dataclass
class ErasureRecord:
    """What an erasure did. It names no subject, so it can be kept."""

    format: int
    erasure: str
    app: str
    at: str
    reference: str | None
    cases: list[str] = field(default_factory=list)
    letters: list[str] = field(default_factory=list)
    not_found: list[str] = field(default_factory=list)
    """The command's flags that matched nothing: what they name was erased before, or is misspelled."""
    doubtful: list[str] = field(default_factory=list)
    """The cases and dead letters that were not erased, and may be a subject's."""
    removed: dict[str, str] = field(default_factory=dict)
    """By place, what was done there."""
    left: dict[str, str] = field(default_factory=dict)
    """By place, what is still there and when it clears."""
    to_do: list[str] = field(default_factory=list)
    """What the operator must still see to."""
    complete: bool = True
    """False if something that was asked for may be in none of the erased cases and dead letters."""

    def note_missed(self, task: str) -> None:
        self.complete = False
        self.to_do.append(task)

    def note_remains(self, place: object, what: Iterable[str]) -> None:
        self.left[str(place)] = f"still has values of {listed(what)}"
        self.to_do.append(f"{place} still has erased values; run `vouchline erase --finish`")

    def qualify(self) -> None:
        """Unless the erasure is complete, no place is said to be rid of what was asked for."""
        if not self.complete:
            self.removed.update({place: _PARTLY for place, outcome in self.removed.items() if outcome == GONE})


def listed(names: Iterable[str]) -> str:
    """For a sentence. The first few stand for all."""
    names = sorted(set(names))
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
