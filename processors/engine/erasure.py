"""Carrying out an erasure's orders on one partition's state."""

from vouchline.processors.aggregates import released_history
from vouchline.processors.engine.effects import LessonChange, ReviewChange, TraceWrite
from vouchline.processors.engine.inputs import AT_GATE, ErasureInput
from vouchline.processors.engine.ordering.sequencer import Sequencer
from vouchline.processors.engine.parking import drop_parked
from vouchline.processors.engine.publishing import is_overdue
from vouchline.processors.engine.records import CaseEntry, ErasureOrder, IndexRow
from vouchline.processors.engine.renaming import renames_for
from vouchline.processors.engine.revisions.alarms import clear_alarms
from vouchline.processors.engine.revisions.theme_queues import leave_themes
from vouchline.processors.engine.seen import ERASED, Seen
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.learning.ring_rows import erase_input
from vouchline.processors.state.partitioned import StateEntry, scrub
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.record_json import RecordJson, record_from_json
from vouchline.schemas.values import dump, parse


def erase(step: EngineStep, erasure: ErasureInput) -> None:
    partition = step.partitioning.global_partition if erasure.partition == AT_GATE else erasure.partition
    step.save(partition)
    state = step.state[partition]
    for order in erasure.orders:
        key = bytes.fromhex(order["key"])
        if "series" in order:
            series = step.exchange.home(partition).series
            series.erase_from_history(key, order["series"], order["mark"], order.get("case"))
        elif "ring" in order:
            erase_input(state, key, order["case"])
        elif "mark" in order:
            released_history.erase(state, key, order["mark"])
        elif "ledger" in order:
            _erase_from_ledger(step.exchange.sequencer, key, order)
        elif stored := state.entry(key):
            _erase_from_index(step, partition, key, stored, order)
    scrub(state, step.now)
    for version in step.versions.all:  # a worker that has lost the global partition may still have a copy
        version.models.drop_rings()


def _erase_from_ledger(sequencer: Sequencer, key: bytes, order: ErasureOrder) -> None:
    if order["ledger"] == "labels":
        sequencer.labels.erase_early_labels(key, order.get("case"))
    elif order["ledger"] == "case" or sequencer.ledger.counted(key, order["case"]):
        sequencer.edit(sequencer.ledger.erase(key, order["case"]), erases=True)


def _erase_from_index(step: EngineStep, partition: int, key: bytes, stored: StateEntry, order: ErasureOrder) -> None:
    state = step.state[partition]
    row: IndexRow = parse(stored.value)
    expires = stored.expires
    if "entry" in row and row["entry"]["case"] == order.get("case"):
        erased = row.pop("entry")
        _undo_labels(step, erased, order["links"])
        clear_alarms(state, erased)
        leave_themes(step, erased)
        if "revising" in erased:
            drop_parked(state, erased["case"])
        expires = min(expires, step.index[partition].expiry_of(row))  # an open review kept the row for ever
    if order.get("seen") and "seen" in row and not _has_another_change(row, order):
        # The digests have no salt, so the event could be guessed from them.
        row["seen"] = [ERASED, Seen(*row["seen"]).until]
    if order.get("seen"):
        row.pop("salt", None)
    if others := [label for label in row.pop("waiting", ()) if _is_for_another_case(step, label, order)]:
        row["waiting"] = others
    # Labels may outlast the memory of repeats. Those of the erased case must not join a later case with its id.
    if row.keys() - {"until"} or (row and step.app.labels_for > step.app.horizon):
        state.put(key, dump(row), expires)
    else:
        state.delete(key)


def _has_another_change(row: IndexRow, order: ErasureOrder) -> bool:
    """Whether the event that the row remembers has followed the erased one, and stays."""
    return "occurrence" in row and "case" in order and Seen(*row["seen"]).case != order["case"]


def _is_for_another_case(step: EngineStep, waiting: RecordJson, order: ErasureOrder) -> bool:
    """Whether a waiting label names a case that this order does not erase. Other keys' events may have the same id."""
    try:
        named = step.decoder.label(record_from_json(waiting).value or b"").case
    except InvalidEvent:
        return False
    return named is not None and "case" in order and named != order["case"]


def _undo_labels(step: EngineStep, entry: CaseEntry, links_seen: int) -> None:
    """Close the case's review, take back its lessons, and erase the rulings that came after the erasure looked."""
    case, plan = entry["case"], step.app.plan
    if links_seen:  # an archived case has none on the trace
        later: dict[str, bytes | None] = {f"{case}/v{seq}": None for seq in range(links_seen, entry.get("seq", 0))}
        step.effects.traces.append(TraceWrite(case, "", later))
    for question in entry.get("rows", ()):
        stored_as = plan.renames.first_question(renames_for(plan, entry).question(question))
        step.effects.lessons.append(LessonChange(case, stored_as, None))
    if "review" in entry:
        step.effects.reviews.append(ReviewChange(case, None, overdue=-is_overdue(entry["review"])))
