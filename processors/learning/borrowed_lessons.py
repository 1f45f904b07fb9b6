"""The lessons that a theme's members borrow from a label on one of them.

A borrowed lesson names its teacher, and is in force only while the teacher's own lesson has the same answer and the
member has none, and while the labels on the teacher's borrowers do not outvote it. So a retraction, a new label or an
erasure ends it on every worker, with no record of its own.
"""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from vouchline.processors.protocols.decider import BORROWED, Lesson
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.protocols.sightings import Sighting
from vouchline.schemas.values import dump

MAX_BORROWED = 5_000
"""How many a question keeps. Beyond that, the oldest is forgotten."""

BORROWED_ERROR = 0.02
"""What is added to the risk of an answer that rests wholly on borrowed lessons. It was chosen on intents."""


class Loan(NamedTuple):
    teacher: str
    """The case whose label gave the answer."""
    lesson: Lesson

    def to_stored(self) -> Lesson:
        """It travels as a lesson whose digest also names the teacher."""
        return self.lesson._replace(digest={"format": 1, "teacher": self.teacher, "digest": self.lesson.digest})

    @classmethod
    def from_stored(cls, stored: Lesson) -> "Loan":
        """Raises ValueError for any other lesson."""
        match stored.digest:
            case {"format": 1, "teacher": str(teacher), "digest": digest}:
                return cls(teacher, stored._replace(digest=digest))
        raise ValueError("it names no teacher")


class QuestionLessons:
    """One question's lessons, own and borrowed, by case. `teach` gives its model a lesson under a name."""

    def __init__(self, teach: Callable[[str, Lesson | None], None]) -> None:
        self._teach = teach
        self.lock = threading.RLock()
        """Held while a lesson is given, taken back or hidden."""
        self.own: dict[str, Lesson] = {}
        self.loans: dict[str, Loan] = {}
        """Whether they are in force or not. The oldest is first."""
        self.in_force: dict[str, Lesson] = {}
        self._borrowers: dict[str, dict[str, None]] = defaultdict(dict)
        """By teacher."""
        self.outvoted: set[str] = set()
        """The teachers whose answer most labels contradict, of their own and those on their borrowers."""
        self._own_answers = Counter[bytes]()
        self._borrowed_answers = Counter[bytes]()

    def set_own(self, case: str, lesson: Lesson | None) -> None:
        with self.lock:
            _replace(self.own, self._own_answers, case, lesson)
            self._settle(case)  # first, so that the model never holds two answers for one case
            self._teach(case, lesson)
            if loan := self.loans.get(case):
                self._count_votes(loan.teacher)
            self._count_votes(case)
            for borrower in self._borrowers.get(case, ()):
                self._settle(borrower)

    def set_loan(self, case: str, loan: Loan | None) -> None:
        with self.lock:
            if earlier := self.loans.pop(case, None):
                del self._borrowers[earlier.teacher][case]
                if not self._borrowers[earlier.teacher]:
                    del self._borrowers[earlier.teacher]
            if loan:
                self.loans[case] = loan
                self._borrowers[loan.teacher][case] = None
            if case in self.own:
                for one in filter(None, (earlier, loan)):
                    self._count_votes(one.teacher)
            self._settle(case)
            if len(self.loans) > MAX_BORROWED:
                self.set_loan(next(iter(self.loans)), None)

    def _count_votes(self, teacher: str) -> None:
        """Without this, what a wrong ruling has lent would outweigh the right labels that follow."""
        taught, borrowers = self.own.get(teacher), self._borrowers.get(teacher, ())
        agree = [self.own[case].answer == taught.answer for case in borrowers if case in self.own] if taught else []
        if (agree.count(False) > agree.count(True) + 1) != (teacher in self.outvoted):
            self.outvoted ^= {teacher}
            for borrower in borrowers:
                self._settle(borrower)

    def _settle(self, case: str) -> None:
        """Make the model agree with whether the case's loan is in force."""
        loan, lesson = self.loans.get(case), None
        if loan and case not in self.own and (taught := self.own.get(loan.teacher)):
            lesson = loan.lesson if taught.answer == loan.lesson.answer and loan.teacher not in self.outvoted else None
        if lesson is not self.in_force.get(case):
            _replace(self.in_force, self._borrowed_answers, case, lesson)
            self._teach(case + BORROWED, lesson)

    def by_name(self) -> Mapping[str, Lesson]:
        """All that a newly loaded model is to be taught."""
        return self.own | {case + BORROWED: lesson for case, lesson in self.in_force.items()}

    @contextmanager
    def hiding(self, case: str) -> Iterator[None]:
        """Keep from the model what a case has borrowed. It would otherwise be sure of that answer, right or wrong."""
        with self.lock:
            if lesson := self.in_force.get(case):
                self._teach(case + BORROWED, None)
            try:
                yield
            finally:
                if lesson:
                    self._teach(case + BORROWED, lesson)

    def allow_for(self, record: ProposalRecord) -> None:
        """Raise a proposal's risk, by how much of what the model knows of its answer is borrowed."""
        record["taught"] = len(self.own)
        answer, sighting = dump(best_option(record["value"])), record.get("sighting")
        if borrowed := self._borrowed_answers[answer]:
            examples = sighting["usual"] * sighting["examples"] if sighting else 0
            share = borrowed / (borrowed + self._own_answers[answer] + examples)
            record["borrowed"] = round(share, 3)
            record["risk"] = round(1 - (1 - record["risk"]) * (1 - BORROWED_ERROR * share), 6)


def chance_once_taught(sighting: Sighting, share: float) -> float:
    """That a case is still of an unseen class, now that the model gives it the answer of a label on its theme.

    The stream's `share` of such inputs says little of it, and the recent inputs were judged before that label.
    That does not go for an answer which the fit knew: the model gave it before, and doubted it for good reason.
    """
    share = share if sighting["usual"] else min(share, BORROWED_ERROR)
    unseen = share * math.exp(sighting["odds"])
    return round(unseen / (unseen + 1 - share), 6)


def best_option(proposed: Any) -> Any:
    """The answer of the lessons that a proposed value agrees with. For a ranking, that is its first option."""
    return proposed[0] if isinstance(proposed, list) and proposed else proposed


def _replace(lessons: dict[str, Lesson], answers: Counter[bytes], case: str, lesson: Lesson | None) -> None:
    if earlier := lessons.pop(case, None):
        answers[dump(earlier.answer)] -= 1
    if lesson:
        lessons[case] = lesson
        answers[dump(lesson.answer)] += 1
