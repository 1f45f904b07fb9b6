"""The labels of a case, as the ledger counts them.

A label counts from its place among the events, which is before the partition of its id has joined or refused it. Until
that verdict comes it is pending, and counts for the case that it will most likely join.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from vouchline.processors.aggregates.contributions import Awaited
from vouchline.processors.engine.known_labels import RULINGS, KnownLabel, true_answer, with_label
from vouchline.processors.engine.ordering.messages import Change

StoredLabel = list[Any]
"""The fields of a `KnownLabel`."""


class PendingLabel(NamedTuple):
    label: StoredLabel
    origin: str
    """The place of its record. It is empty if no verdict will come, as for a label that was given in process."""
    arrived: int
    names: str | None
    """The case that it names."""
    counts_for: str | None = None
    """None while it waits for its event."""


def standing(labels: Iterable[StoredLabel]) -> list[StoredLabel]:
    """Those that are left of labels that came in this order, without the repeats and what was taken back."""
    known: list[KnownLabel] = []
    for label in map(KnownLabel._make, labels):
        known = known if label in known and label.kind != "correction" else with_label(known, label)
    return list(map(list, known))


def likely_to_join(
    joined: Iterable[StoredLabel], pending: Iterable[StoredLabel], revised: Collection[str]
) -> list[StoredLabel]:
    """The pending labels but for those that may have lost a race, which count only once they have joined.

    Such a one follows another ruling or correction that is pending, or a ruling on a question that was `revised`.
    """
    known = map(KnownLabel._make, joined)
    rivals = [one._replace(kind="ruling") for one in known if one.kind in RULINGS and one.question in revised]
    likely = []
    for label in map(KnownLabel._make, pending):
        if not (
            label.kind in RULINGS and any((one.question, one.kind) == (label.question, label.kind) for one in rivals)
        ):
            likely.append([*label])
        rivals = with_label(rivals, label) if label.kind == "retract" else [*rivals, label]
    return likely


def labelled_values(awaited: Iterable[Sequence[Any]], labels: Iterable[StoredLabel]) -> list[Change]:
    """The value that these labels give to each slot of a case that counts its label."""
    known = list(map(KnownLabel._make, standing(labels)))
    slots = [one for one in map(Awaited.from_stored, awaited) if one.source == "label"]
    return [Change(one.slot, one.value_for(true_answer(known, one.question))) for one in slots]
