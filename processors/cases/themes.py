"""Themes as traces, reviews and users see them. A theme is a set of unfamiliar inputs that resemble each other."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

from vouchline.schemas.values import dump, parse

LARGE = 10
"""A theme of this size raises a drift alarm."""


class ThemeMark(TypedDict):
    """A case's theme, as it was when the case joined it. Its keys are stored."""

    id: str
    size: int
    """How many of the question's latest inputs were in it, with this one."""
    among: int
    """How many inputs those latest were."""
    typical: list[str]
    """The cases that were nearest to its centre, the nearest first."""
    borrowed: NotRequired[bool]
    """In a review, it is true while the case borrows the lesson of a label on another."""


@dataclass(frozen=True)
class Theme:
    """Unfamiliar cases that resemble each other, and wait for a person. A ruling on one teaches the model about all.

    Attributes:
        question: The question that they leave open.
        id: The name under which reviews, traces and drift alarms show it.
        size: How many cases wait.
        untaught: How many of them have not borrowed the lesson of a ruling on another.
        case: The most typical of those, which is the one to rule on.
        event_id: The id of that case's event.
        event: That event.
        cases: All that wait, oldest first.
    """

    question: str
    id: str
    size: int
    untaught: int
    case: str
    event_id: str
    event: dict[str, Any]
    cases: tuple[str, ...]


class Member(NamedTuple):
    """A case that waits in a theme."""

    question: str
    case: str
    event_id: str
    event: bytes
    mark: ThemeMark


def members_in(review: dict[str, Any]) -> list[Member]:
    """One for each of the review's questions that has a theme."""
    marks = {name: shown["theme"] for name, shown in review["questions"].items() if "theme" in shown}
    return [Member(name, review["case"], review["id"], dump(review["event"]), mark) for name, mark in marks.items()]


def themes_of(members: Iterable[Member]) -> list[Theme]:
    """The themes of these members, which come oldest first. The one with most untaught cases is first."""
    by_theme: dict[tuple[str, str], dict[str, Member]] = defaultdict(dict)
    for member in members:
        by_theme[member.question, member.mark["id"]][member.case] = member
    themes = []
    for (question, theme), waiting in by_theme.items():
        untaught = {case: member for case, member in waiting.items() if not member.mark.get("borrowed")}
        choices = untaught or waiting
        # The newest member has seen most of the theme. The cases that it names may have been ruled on since.
        named = (case for member in reversed(waiting.values()) for case in member.mark["typical"] if case in choices)
        _, case, event_id, event, _ = waiting[next(named, next(iter(choices)))]
        themes.append(Theme(question, theme, len(waiting), len(untaught), case, event_id, parse(event), tuple(waiting)))
    return sorted(themes, key=lambda theme: (-theme.untaught, -theme.size))
