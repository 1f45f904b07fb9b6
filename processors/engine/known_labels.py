"""The labels that a case has had, and the true answer that they make."""

from typing import Any, NamedTuple

from vouchline.processors.catalog.renames import Renames
from vouchline.processors.engine.records import CaseEntry
from vouchline.schemas.records import Label

MAX_LABELS = 100
"""How many labels of one case are remembered, and how many may wait for one id."""
RULINGS = ("ruling", "correction")


class KnownLabel(NamedTuple):
    """A label as a case's entry remembers it."""

    question: str
    by: str | None
    kind: str
    value: Any


def known_labels(entry: CaseEntry) -> list[KnownLabel]:
    return [KnownLabel(*stored) for stored in entry.get("labels", ())]


def as_counted(renames: Renames, label: Label | KnownLabel) -> KnownLabel:
    """A label as aggregates know it: under the first names of its question and its answer."""
    question = label.question
    return KnownLabel(
        renames.first_question(question), label.by, label.kind, renames.first_answer(question, label.value)
    )


def with_label(known: list[KnownLabel], new: KnownLabel) -> list[KnownLabel]:
    """The labels that stand after a new one, which is the last of them."""
    standing = [earlier for earlier in known if not _is_taken_back(earlier, new)]
    return [*standing, new][-MAX_LABELS:]


def _is_taken_back(earlier: KnownLabel, new: KnownLabel) -> bool:
    """A retraction takes back its source's labels, and is itself forgotten when that source sends another.

    A correction takes back all the rulings and corrections on its question. One with no value does only that.
    """
    if new.kind == "correction" and earlier.question == new.question and earlier.kind in RULINGS:
        return True
    same_source = (earlier.question, earlier.by) == (new.question, new.by)
    return same_source and "retract" in (earlier.kind, new.kind)


def true_answer(labels: list[KnownLabel], question: str) -> Any:
    """The latest outcome, or else the latest ruling or correction, or else None."""
    own = [label for label in labels if label.question == question]
    telling = [label for label in own if label.kind == "outcome"] or [label for label in own if label.kind in RULINGS]
    return telling[-1].value if telling else None
