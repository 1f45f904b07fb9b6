"""An order to re-drive, edit or dismiss dead letters, and the record that it leaves of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from vouchline.processors.dead_letters.edits import OLD_ID, Edit, Edited
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.record_json import record_to_json
from vouchline.schemas.records import MAX_NOTE
from vouchline.schemas.values import iso

RESOLUTION_FORMAT = 1
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Order:
    """Creating one raises InvalidEvent if it lacks who gives it, or for an edit or a dismissal, why."""

    action: Literal["redrive", "edit", "dismiss"]
    by: str
    note: str = ""
    edit: Edit = field(default_factory=Edit)
    dry_run: bool = False
    """Whether only to check each letter."""
    name: str = field(default_factory=lambda: fresh().hex())

    def __post_init__(self) -> None:
        if not 0 < len(self.by.strip()) <= _LONGEST_NAME:
            raise InvalidEvent(f"say who does it, in at most {_LONGEST_NAME} characters")
        if len(self.note) > MAX_NOTE:
            raise InvalidEvent(f"the note has {len(self.note):,} characters; the limit is {MAX_NOTE:,}")
        if self.action != "redrive" and not (self.note.strip() or self.dry_run):
            raise InvalidEvent("say why, in a note; it is recorded with your name")
        if (self.action == "edit") != bool(self.edit.steps()):
            raise InvalidEvent("say what to change" if self.action == "edit" else "only an edit takes changes")

    def require_fit_for(self, count: int) -> None:
        """Raises InvalidEvent if it would make one event of so many letters."""
        if count > 1 and self.edit.text is not None:
            raise InvalidEvent("a whole text replaces one letter; for several, set, rename or drop a field")
        if count > 1 and self.edit.new_id and OLD_ID not in self.edit.new_id:
            raise InvalidEvent(f"for several letters a new id must have {OLD_ID} in it, as in {OLD_ID}-2")

    def key(self, letter: str) -> str:
        """The key of its record of a letter."""
        return f"{letter}/{self.name}"

    def record(self, letter: Mapping[str, Any], edited: Edited | None, at: int) -> dict[str, Any]:
        """What it did about a letter. docs/guides/mend-dead-letters.md describes the fields."""
        return {
            "format": RESOLUTION_FORMAT,
            "letter": letter["letter"],
            "order": self.name,
            "action": self.action,
            "by": self.by,
            "at": iso(at),
            "note": self.note,
            "steps": self.edit.steps(),
            "id": edited.id if edited else None,
            "was": letter,
            "sent": record_to_json(edited.record) if edited else None,
        }


def given_up(resolution: Mapping[str, Any]) -> bool:
    """Whether the letter's record will never be decided as it was."""
    return bool(resolution["action"] != "redrive")


def letters_in(resolution: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each record that a resolution keeps, as a dead letter, for an erasure to search.

    One that was sent again is of no kind that the workers' state is searched for: what is there is its case's.
    """
    was = dict(resolution["was"])
    if resolution["action"] != "dismiss" and was["kind"] == "event":
        was["kind"] = "sent again"
    return [was, was | resolution["sent"]] if resolution["sent"] else [was]
