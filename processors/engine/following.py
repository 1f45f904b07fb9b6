"""Following another app: the case of a later revision of an event takes the place of the case of the one before.

It happens on the partition of the event's id, where the entries of both are. So there the two meet in one order,
however long each has taken through the stages, and only there can it be told what the later one must emit.
"""

from vouchline.processors.engine.effects import HandOver
from vouchline.processors.engine.emissions import emit, withdraw
from vouchline.processors.engine.event_index import EventIndex, case_row, id_row, latest_row
from vouchline.processors.engine.inputs import LabelInput
from vouchline.processors.engine.parking import drop_parked
from vouchline.processors.engine.publishing import publish_review
from vouchline.processors.engine.records import Arriving, CaseEntry, DecisionRecord, Follows, IndexRow
from vouchline.processors.engine.reviews import forget_if_closed
from vouchline.processors.engine.revisions.alarms import clear_alarms
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.state.store import NEVER
from vouchline.schemas.record_json import record_from_json, record_to_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.upstream import LINEAGE_HEADER, Lineage, Upstream, replaced_at


def with_lineage(record: KafkaRecord, lineage: Lineage) -> KafkaRecord:
    """The event's record, with the header by which a third app can follow this one's decisions."""
    return record._replace(headers=record.headers | {LINEAGE_HEADER: lineage.encode()})


def follows(upstream: Upstream, record: KafkaRecord, decision: DecisionRecord | None) -> Follows:
    """What `take_place` needs in an entry. With no `decision`, it stands for a withdrawal that is not decided."""
    echo = record_to_json(record._replace(value=None))
    arriving: Arriving = {
        "decision": decision,
        "echo": echo,
        "replaces_at": upstream.replaces_at or replaced_at(record.headers),
    }
    return {"lineage": upstream.lineage, "open": upstream.is_open, "arriving": arriving}


def take_place(step: EngineStep, index: EventIndex, record: KafkaRecord, event_id: str, entry: CaseEntry) -> bool:
    """Set aside the case that `entry` supersedes, and emit what has changed. Returns whether `entry` is to be filed.

    If a later revision is here already, it is `entry` that is set aside. Labels find such a case only by naming it.
    """
    lineage, arriving = Lineage(entry["follows"]["lineage"]), entry["follows"].pop("arriving")
    decision, echo = arriving["decision"], record_from_json(arriving["echo"])
    by_id = index.row(id_row(event_id), record)
    latest = index.row(latest_row(event_id, lineage.origin), record)
    holder = by_id if _has_earlier(by_id, lineage) else index.row(case_row(event_id, latest.get("case", "")), record)
    earlier = holder.get("entry")
    followed = earlier.get("follows") if earlier else None

    known = [latest.get("lineage"), followed["lineage"] if followed else None]
    if any(Lineage(one).revisions >= lineage.revisions for one in known if one):
        if decision:
            _set_aside(step, index, record, event_id, entry)
        return False
    is_lost = not earlier and _may_have_expired(step, arriving["replaces_at"])
    if is_lost or (followed and followed.get("forgotten")):
        entry["follows"]["forgotten"] = True

    until = NEVER if entry["follows"].get("open") and step.app.plan.emits else step.now + step.app.labels_for
    if decision is None:
        latest.update({"lineage": lineage, "until": until})
        if earlier:
            _close(step, event_id, earlier)
            earlier["follows"] = entry["follows"]
        withdraw(step, earlier or entry, event_id, echo)
        return False

    if earlier:
        if emitted := earlier.pop("emitted", None):
            entry["emitted"] = emitted
        del holder["entry"]
        holder.pop("until", None)  # so that the id does not count as shared
        _set_aside(step, index, record, event_id, earlier)
    if latest or "until" in by_id:  # another origin has the id, so this entry will be filed under its case
        latest.update({"lineage": lineage, "case": entry["case"], "until": until})
    emit(step, entry, decision, echo)
    return True


def _may_have_expired(step: EngineStep, emitted_at: int | None) -> bool:
    """Whether the case of a record that the other app emitted at that time need not be here any more."""
    return emitted_at is not None and emitted_at + max(step.app.horizon, step.app.labels_for) <= step.now


def _has_earlier(by_id: IndexRow, lineage: Lineage) -> bool:
    """Whether the id's row has a case of the same origin. One that version 0.1.0 decided does not say."""
    entry = by_id.get("entry")
    if entry is None:
        return False
    if "follows" not in entry:
        return not (lineage.is_first or by_id.get("shared"))
    return Lineage(entry["follows"]["lineage"]).origin == lineage.origin


def _set_aside(step: EngineStep, index: EventIndex, record: KafkaRecord, event_id: str, entry: CaseEntry) -> None:
    _close(step, event_id, entry)
    index.row(case_row(event_id, entry["case"]), record)["entry"] = entry


def _close(step: EngineStep, event_id: str, entry: CaseEntry) -> None:
    """No person, correction, timer or run under way is to revise a case whose event is out of date."""
    partition = step.partitioning.partition_for(event_id)
    review = entry.pop("review", None)
    publish_review(step, entry, review)
    clear_alarms(step.state[partition], entry)
    if revising := entry.pop("revising", None):
        drop_parked(step.state[partition], entry["case"])
        for label in map(record_from_json, revising.get("labels", ())):  # they were waiting for that run
            step.effects.hand_overs.append(HandOver(partition, LabelInput(label, partition, forwarded=True)))
    entry.pop("postponed", None)
    entry.pop("emit_inputs", None)
    forget_if_closed(entry)
    entry.pop("closed", None)
