"""Which of a theme's waiting cases borrow the lesson of a labelled one, and which the model might now answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from vouchline.processors.learning.borrowed_lessons import Loan, best_option
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Lesson, Proposal, Row
from vouchline.processors.protocols.proposals import NEAR_TIE, RecordedProposal, lead, propose_safely
from vouchline.processors.protocols.sightings import Sighting

MOST_TEACHERS = 8
"""How many of a theme's labelled cases lend their lessons. They are the latest."""

MOST_LENT = 64
"""How many lessons a theme's cases may borrow. More would add little, and crowd out the lessons of labels."""

_SLACK = 0.3


class Lender:
    """Looks at waiting cases in the light of a theme's `teachers`, of which it keeps those that have a lesson."""

    def __init__(self, models: ModelRegistry, question: str, teachers: Sequence[str]) -> None:
        self._model = models.of[question]
        self._lessons = models.lessons[question]
        taught = {case: self._lessons.own.get(case) for case in teachers if case not in self._lessons.outvoted}
        self.teachers = {case: lesson for case, lesson in taught.items() if lesson and self._suits(lesson.row)}

    def changes(self, rows: Mapping[str, Row], room: int) -> dict[str, Loan | None]:
        """By case, its new loan, or None if it is to lose the one that it has. There are at most `room` new ones.

        A case borrows from the nearest teacher, if that is within reach and the model now proposes its answer too.
        """
        if room <= 0 or not self.teachers:  # then only a loan that is in force can change
            rows = {case: row for case, row in rows.items() if case in self._lessons.in_force}
        if not rows:
            return {}
        teachers = {case: self._propose(case, lesson.row).proposal for case, lesson in self.teachers.items()}
        changes: dict[str, Loan | None] = {}
        for case, row in rows.items():
            teacher = self._teacher_for(self._propose(case, row).proposal, teachers) if self._suits(row) else None
            answer = self.teachers[teacher].answer if teacher else None
            borrowed = self._lessons.in_force.get(case)
            if borrowed and borrowed.answer == answer:
                continue
            if teacher and room > 0:
                room -= 1
                changes[case] = Loan(teacher, Lesson(row, answer, self._model.digest(row)))
            elif borrowed:
                changes[case] = None
        return changes

    def has_lent_to(self, case: str) -> bool:
        return case in self._lessons.in_force

    def _teacher_for(self, proposal: Proposal, teachers: Mapping[str, Proposal]) -> str | None:
        if not (own := proposal.sighting):
            return None
        likeness = {case: _likeness(own, one.sighting) for case, one in teachers.items() if one.sighting}
        nearest = max(likeness, key=likeness.__getitem__, default=None)
        # If only labels have taught the answer, the model's agreeing says more, so the case may be further off.
        slack = _SLACK * (1 - own["reach"]) if not own["usual"] else 0
        if nearest is None or likeness[nearest] < own["reach"] - slack:
            return None
        return nearest if best_option(proposal.value) == self.teachers[nearest].answer else None

    def answerable(self, rows: Mapping[str, Row]) -> dict[str, Any]:
        """By case, the teacher's answer that the model now proposes, if it no longer finds the case unfamiliar."""
        answers = [lesson.answer for lesson in self.teachers.values()]
        records = {case: self._propose(case, row).record for case, row in rows.items() if self._suits(row)}
        return {
            case: best_option(record["value"])
            for case, record in records.items()
            if best_option(record["value"]) in answers and record.get("novelty", 0) <= 1 and lead(record) >= NEAR_TIE
        }

    def _suits(self, row: Row) -> bool:
        """A deploy may have changed what the question reads."""
        return row.keys() == self._model.task.inputs.keys()

    def _propose(self, case: str, row: Row) -> RecordedProposal:
        with self._lessons.hiding(case):
            return propose_safely(self._model.using, self._model.task, [row])[0]


def _likeness(one: Sighting, other: Sighting) -> float:
    from vouchline.processors.risk.recent_inputs import unpacked  # only an app that learns pays for numpy

    return 1 - float(((unpacked(one["vector"]) - unpacked(other["vector"])) ** 2).sum()) / 2
