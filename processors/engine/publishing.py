"""The effects of a case's later revisions, and of changes to its review."""

from vouchline.processors.engine.effects import Decided, ReviewChange, TraceWrite
from vouchline.processors.engine.emissions import emit
from vouchline.processors.engine.records import CaseEntry, ReviewRecord
from vouchline.processors.engine.revisions.theme_queues import list_in_themes
from vouchline.processors.engine.rulings import Revision
from vouchline.processors.engine.step import EngineStep
from vouchline.schemas.record_json import record_from_json
from vouchline.schemas.upstream import REPLACES_HEADER


def publish_revision(
    step: EngineStep, entry: CaseEntry, before: CaseEntry, revision: Revision, may_run_code: bool = True
) -> None:
    """`before` is a copy of the entry from before the revision, which may have closed its review."""
    if "until" in entry:  # a ruling that comes at the end of that time, or after it, can still be repeated or retracted
        entry["until"] = max(entry["until"], step.now + min(step.app.labels_for, step.app.horizon))
    step.effects.traces.append(TraceWrite(entry["case"], revision.decision["id"], revision.trace))
    record = record_from_json(before["echo"])
    if all(answer["status"] != "abstain" for answer in before["decision"]["answers"].values()):
        record = record._replace(headers=record.headers | {REPLACES_HEADER: before["decision"]["at"].encode()})
    step.effects.decisions.append(Decided(revision.decision, record, None))
    publish_review(step, entry, before.get("review"))
    emit(step, entry, revision.decision, record, before.get("review"), may_run_code)


def publish_review(step: EngineStep, entry: CaseEntry, before: ReviewRecord | None) -> None:
    """Publish the case's review, or that it is closed, if that differs from what it was `before`."""
    review = entry.get("review")
    if review != before:
        overdue = is_overdue(review) - is_overdue(before)
        step.effects.reviews.append(ReviewChange(entry["case"], review, before is None, overdue))
    if "themes" in entry:
        list_in_themes(step, entry)


def is_overdue(review: ReviewRecord | None) -> bool:
    return review is not None and "overdue" in review
