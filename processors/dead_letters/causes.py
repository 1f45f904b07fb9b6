"""Grouping dead letters by cause, and naming exactly the letters of a cause that somebody was shown."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, Self

from vouchline.processors.engine.corrections import LOST
from vouchline.processors.engine.repeats import is_conflict
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.values import clip, millis, show

_NOT_JSON = "it is not valid JSON"
_CONFLICT = "conflict: the id has come before with another payload"
_LOST = f"{LOST}the answer had changed before the ruling or the correction came"
_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|['"][^…]*…)"""
_GOT = re.compile(r" \(got .*?\)(?=; [^\s:]+: |$)", re.DOTALL)
_PARTS = re.compile(
    rf"""(?P<field>(?:^|(?<=;\ )|(?<=,\ ))[^\s:'"]+:\ )
    |(?P<fixed>(?:Input|String|Decimal\ input)\ should\ [^;]*?(?=;|$|,\ (?:invalid|unable|input))|emitted\ to\ [^\s:]+)
    |{_QUOTED}
    |(?:\b|-)[\w.@-]*\d(?:[\w.,:@/-]*\w)?
    |\b[\w.+-]+@[\w.-]+\w""",
    re.VERBOSE,
)
"""What stays of a reason: a field's name, what the model asks of it, and a topic. The other matches are values."""
_INDEX = re.compile(r"(?<=\.)\d+(?=[.:])")
_LIST = re.compile(r"…(?:, …)+")
_SELECTION = re.compile(r"([0-9a-f]{8})-([0-9a-f]{1,12})-[0-9a-f]{8}")


class ListChanged(VouchlineError):
    """The letters are no longer those that were shown, and nothing was done."""


def is_lost(letter: Mapping[str, Any]) -> bool:
    """Whether it is a ruling or a correction that came too late. Nothing is at fault, so there is nothing to mend."""
    return bool(letter["kind"] == "label" and letter["reason"].startswith(LOST))


def cause_of(reason: str) -> str:
    """A reason without the ids, offsets and values in which the letters of one fault differ."""
    if is_conflict(reason):
        return _CONFLICT
    if reason.startswith(LOST):
        return _LOST
    if reason.startswith(_NOT_JSON):
        return _NOT_JSON

    def general(part: re.Match[str]) -> str:
        return _INDEX.sub("…", part["field"]) if part["field"] else part["fixed"] or "…"

    return clip(_LIST.sub("…", _PARTS.sub(general, _GOT.sub("", reason))), 300)


class Entry(NamedTuple):
    """What a list needs of a dead letter. Entries sort oldest first."""

    at: int
    offset: int
    letter: str
    kind: str
    text: str
    """Its cause in words."""
    cause: str
    """The name of its cause, which its kind is part of."""

    @classmethod
    def of(cls, letter: Mapping[str, Any]) -> Self:
        text, at = cause_of(letter["reason"]), millis(datetime.fromisoformat(letter["at"]))
        cause = _digest([letter["kind"], text])
        return cls(at, int(letter["origin"]["offset"]), str(letter["letter"]), letter["kind"], text, cause)


def causes(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """Each cause with its count, the commonest first. Its `selection` names just these letters, for `selected`."""
    groups = defaultdict(list)
    for entry in sorted(entries):
        groups[entry.cause].append(entry)
    return [
        {
            "cause": cause,
            "kind": group[0].kind,
            "text": group[0].text,
            "count": len(group),
            "selection": _selection(group),
        }
        for cause, group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]


def selected(entries: Iterable[Entry], selection: str) -> list[Entry]:
    """The letters that `causes` counted under this selection, without any that have come since.

    Raises ListChanged if one of them has left the list.
    """
    parts = _SELECTION.fullmatch(selection)
    if not parts:
        raise InvalidEvent(f"{show(selection)} is no selection; the list of causes gives one for each cause")
    found = sorted(entry for entry in entries if entry.cause == parts[1] and entry.at <= int(parts[2], 16))
    if not found or _selection(found) != selection:
        raise ListChanged("the letters of this cause have changed since they were counted; list them again")
    return found


def _selection(group: Sequence[Entry]) -> str:
    """The cause, the time of its latest letter, and a digest of them all."""
    return f"{group[0].cause}-{group[-1].at:x}-{_digest(f'{entry.letter}@{entry.at}' for entry in group)}"


def _digest(texts: Iterable[str]) -> str:
    return sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:8]
