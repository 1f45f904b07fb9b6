"""What follows the correction of a ruling that taught a theme: the reviews that it has cleared are opened again."""

from typing import Any, NamedTuple

from vouchline.processors.cases.course import Cause
from vouchline.processors.engine.event_index import EventIndex
from vouchline.processors.engine.labels import find_entry
from vouchline.processors.engine.records import CaseEntry
from vouchline.processors.engine.revisions.alarms import set_alarms
from vouchline.processors.engine.revisions.starting import follow_renames, start_run
from vouchline.processors.engine.revisions.theme_queues import AT_ONCE, MOST_NUMBERS, Listed, Queue, ThemeQueues
from vouchline.processors.engine.settled import may_be_reopened, reopen_entry
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.learning.lending import Lender
from vouchline.schemas.records import KafkaRecord


class _Misled(NamedTuple):
    event_id: str
    entry: CaseEntry
    teacher: str
    answer: Any
    """The wrong one that the teacher's ruling gave, and the case has."""


class Recall:
    """One visit to the reviews that a theme has cleared on a partition. `question` is its present name."""

    def __init__(
        self, step: EngineStep, queues: ThemeQueues, queue: Queue, index: EventIndex, question: str, record: KafkaRecord
    ) -> None:
        self._step = step
        self._queues = queues
        self._queue = queue
        self._index = index
        self._question = question
        self._record = record
        self._plan = step.versions.running.app.plan
        self._wrong = [(case, self._plan.renames.answer(question, answer)) for case, answer in queue.corrected]

    @property
    def outdated(self) -> list[str]:
        """The teachers whose correction has yet to reach this worker's model."""
        lessons = self._step.models.lessons[self._question].own
        return [case for case, answer in self._wrong if case in lessons and lessons[case].answer == answer]

    def run(self) -> None:
        """An answer stands if another label gives it too, and the model proposes it without the corrected one."""
        misled = self._take()
        self._queue.teachers = [case for case in self._queue.teachers if case not in self.outdated]
        rows = {case: row for case, one in misled.items() if (row := one.entry.get("rows", {}).get(self._question))}
        lender = Lender(self._step.models, self._question, self._queue.teachers)
        proposed = {} if self.outdated else lender.answerable(rows)
        for case, one in misled.items():
            if case not in proposed or proposed[case] != one.answer:
                self._reopen(one)
        if self._queue.to_recall >= self._queue.cleared:
            self._queue.corrected, self._queue.to_recall = [], 0

    def _take(self) -> dict[str, _Misled]:
        """By case, the next few that a corrected ruling has cleared."""
        queue, found = self._queue, dict[str, _Misled]()
        number = max(queue.to_recall, queue.first_cleared)
        stop = min(queue.cleared, number + MOST_NUMBERS)
        looked_at = 0
        while number < stop and looked_at < AT_ONCE:
            listed = self._queues.cleared(queue, number)
            if listed is None and number == queue.first_cleared:
                queue.first_cleared += 1
            number += 1
            if listed and (entry := find_entry(self._index, listed["id"], listed["case"], self._record)):
                looked_at += 1
                if "revising" in entry:  # its turn comes again
                    self._queues.add_cleared(queue, listed, entry)
                elif misled := self._if_misled(listed, entry):
                    found[listed["case"]] = misled
        queue.to_recall = number
        return found

    def _if_misled(self, listed: Listed, entry: CaseEntry) -> _Misled | None:
        follow_renames(self._step.for_entry(entry), entry)
        settled = entry.get("settled", {}).get(self._question)
        teachers = settled.get("teachers") if settled else None
        if not (teachers and may_be_reopened(entry)):
            return None
        answer = self._plan.types[self._question].taught(entry["values"][self._question])
        teacher = next((case for case, wrong in self._wrong if case in teachers and wrong == answer), None)
        return _Misled(listed["id"], entry, teacher, answer) if teacher else None

    def _reopen(self, misled: _Misled) -> None:
        entry, step = misled.entry, self._step.for_entry(misled.entry)
        reopen_entry(entry)
        follow_renames(step, entry)
        start_run(step, entry, Cause(reopened=[self._question], corrected=misled.teacher))
        set_alarms(step, misled.event_id, entry)
