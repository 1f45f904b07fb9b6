"""What follows a label on a theme's case: its waiting reviews borrow the lesson, and are then decided again.

A queue is visited once in a `PAUSE`, and a visit takes a few reviews, so a backlog of any size is worked off evenly.
"""

from typing import NamedTuple

from vouchline.processors.cases.course import Cause
from vouchline.processors.catalog.waves import dependents_of
from vouchline.processors.engine.approvals import approval_terms
from vouchline.processors.engine.effects import HandOver, LessonChange
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.labels import find_entry
from vouchline.processors.engine.publishing import publish_review
from vouchline.processors.engine.records import CaseEntry
from vouchline.processors.engine.reviews import questions_open_in
from vouchline.processors.engine.revisions.alarms import set_alarms
from vouchline.processors.engine.revisions.requests import Revisit, Taught
from vouchline.processors.engine.revisions.starting import follow_renames, start_run
from vouchline.processors.engine.revisions.theme_queues import AT_ONCE, MOST_NUMBERS, Listed, Queue, ThemeQueues
from vouchline.processors.engine.revisions.theme_recalls import Recall
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.learning.lending import MOST_LENT, MOST_TEACHERS, Lender
from vouchline.processors.protocols.decider import BORROWED, Row
from vouchline.schemas.records import KafkaRecord

_MOST_WAITS = 30  # a lesson may have been taken back since, and never come


class _Waiting(NamedTuple):
    event_id: str
    entry: CaseEntry
    row: Row


def handle_for_theme(step: EngineStep, given: RequestInput, request: Taught | Revisit) -> None:
    if request.partition not in step.state:
        step.effects.hand_overs.append(HandOver(request.partition, given))
        return
    queues = ThemeQueues(step, request.partition)
    queue = queues.get(request.question, request.theme)
    if isinstance(request, Taught):
        _note_teacher(queue, given.case, request.is_retracted)
        if request.wrong is not None:
            queue.corrected, queue.to_recall = [*queue.corrected, [given.case, request.wrong]], 0
    else:
        _Visit(step, queues, queue, request.partition, given.record).run()
    queues.put(queue)


def _note_teacher(queue: Queue, case: str, is_retracted: bool) -> None:
    """The visits start again at each of the first labels, when their number has doubled, and when one has changed."""
    has_changed = is_retracted or case in queue.teachers
    queue.teachers = [*(teacher for teacher in queue.teachers if teacher != case), case][-MOST_TEACHERS:]
    queue.labels += 1
    queue.awaited, queue.is_retracted, queue.waits = case, is_retracted, 0
    if has_changed:
        queue.lent = 0  # its loans have ended
    if has_changed or queue.labels <= MOST_TEACHERS or queue.labels.bit_count() == 1:
        queue.to_teach = queue.to_decide = queue.first


class _Visit:
    def __init__(
        self, step: EngineStep, queues: ThemeQueues, queue: Queue, partition: int, record: KafkaRecord
    ) -> None:
        self._step = step
        self._queues = queues
        self._queue = queue
        self._index = step.index[partition]
        self._record = record
        self._plan = step.versions.running.app.plan
        self._question = self._plan.renames.question(queue.question)

    def run(self) -> None:
        queue, models = self._queue, self._step.models
        queue.due = None
        if self._question not in models.of:  # a deploy has taken it away
            queue.to_teach = queue.to_decide = queue.end
            queue.corrected = []
            return
        if queue.corrected and not self._recall():
            return
        lessons = models.lessons[self._question]
        is_known = queue.awaited in lessons.own or (queue.awaited in lessons.loans and not queue.is_retracted)
        if queue.awaited and is_known == queue.is_retracted:
            queue.waits += 1
            if queue.waits <= _MOST_WAITS:
                return
        queue.awaited, queue.is_retracted, queue.waits = None, False, 0
        lender = Lender(models, self._question, queue.teachers)
        is_lending = queue.to_teach < queue.end and queue.lent < self._most_lent
        if queue.to_teach < queue.end:
            queue.to_teach, waiting = self._take(queue.to_teach)
            self._lend(lender, waiting)
        if not lender.teachers:
            queue.to_decide = queue.to_teach
        elif not is_lending:  # the model has all that it will borrow
            queue.to_decide, waiting = self._take(queue.to_decide)
            self._decide_again(lender, waiting)

    def _recall(self) -> bool:
        """Open again what a corrected ruling has cleared. Returns whether the model has had the correction."""
        recall = Recall(self._step, self._queues, self._queue, self._index, self._question, self._record)
        if recall.outdated:
            self._queue.waits += 1
        if not recall.outdated or self._queue.waits > _MOST_WAITS:
            recall.run()
        return not recall.outdated

    @property
    def _most_lent(self) -> int:
        """This partition's part of what a theme may borrow."""
        return -(-MOST_LENT // self._step.partitioning.partitions)

    def _take(self, start: int) -> tuple[int, dict[str, _Waiting]]:
        """The number at which to go on, and by case the next reviews that nobody has labelled or is deciding."""
        queue, found = self._queue, dict[str, _Waiting]()
        number = max(start, queue.first)
        stop = min(queue.end, number + MOST_NUMBERS)
        looked_at = 0
        while number < stop and looked_at < AT_ONCE:
            listed = self._queues.listed(queue, number)
            if listed is None and number == queue.first:
                queue.first += 1
            number += 1
            if listed and (entry := find_entry(self._index, listed["id"], listed["case"], self._record)):
                looked_at += 1
                follow_renames(self._step.for_entry(entry), entry)
                if row := self._row_if_waiting(entry):
                    found[listed["case"]] = _Waiting(listed["id"], entry, row)
        return number, found

    def _row_if_waiting(self, entry: CaseEntry) -> Row | None:
        is_open = "theme" in questions_open_in(entry).get(self._question, ())
        is_labelled = any(label[0] == self._question and label[2] != "retract" for label in entry.get("labels", ()))
        if not is_open or is_labelled or "revising" in entry:
            return None
        if approval_terms(self._step.for_entry(entry).app.pipeline, entry, self._question):
            return None  # or a ruling on another case would do what takes two people
        return entry.get("rows", {}).get(self._question)

    def _lend(self, lender: Lender, waiting: dict[str, _Waiting]) -> None:
        queue, renames = self._queue, self._plan.renames
        changes = lender.changes({case: one.row for case, one in waiting.items()}, self._most_lent - queue.lent)
        for case, loan in changes.items():
            stored = None
            if loan:
                stored = loan.to_stored()._replace(answer=renames.first_answer(self._question, loan.lesson.answer))
                queue.lent += 1
                queue.awaited = case
            self._step.effects.lessons.append(LessonChange(case, queue.question + BORROWED, stored))
        for case, (_, entry, _) in waiting.items():
            self._show_loan(entry, bool(changes[case]) if case in changes else lender.has_lent_to(case))

    def _show_loan(self, entry: CaseEntry, is_borrowed: bool) -> None:
        """Say in the review whether the case has borrowed a lesson, so that a reviewer can turn to others first."""
        before, shown = entry["review"], questions_open_in(entry)[self._question]
        mark = shown["theme"].copy()
        mark.pop("borrowed", None)
        if is_borrowed:
            mark["borrowed"] = True
        entry["review"] = before | {"questions": before["questions"] | {self._question: shown | {"theme": mark}}}
        publish_review(self._step, entry, before)

    def _decide_again(self, lender: Lender, waiting: dict[str, _Waiting]) -> None:
        """A run may be dropped at its end, so none is started that could use up a limited answer."""
        for case in lender.answerable({case: one.row for case, one in waiting.items()}):
            event_id, entry, _ = waiting[case]
            step = self._step.for_entry(entry)
            redone = {self._question, *dependents_of(step.app.plan, [self._question])}
            if any(question.name in redone for question in step.app.plan.limited):  # a canary has limits of its own
                continue
            start_run(step, entry, Cause(again=[self._question], theme=self._queue.theme, teachers=[*lender.teachers]))
            set_alarms(step, event_id, entry)
            self._queues.add_cleared(self._queue, Listed(id=event_id, case=case), entry)
