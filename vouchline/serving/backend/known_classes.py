"""The classes that a learned text question knows: those of its fitted model, and those that labels have taught."""

import threading
import unicodedata
from collections import Counter

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.learning.registry import MAX_LESSONS, fit_of
from vouchline.processors.protocols.decider import Lesson


def spelling(text: str) -> str:
    """What two spellings of one class have in common. It ignores case, spaces, hyphens and underscores."""
    words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").replace("-", " ")
    return "".join(words.split())


class KnownClasses:
    """Threads may share one."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lock = threading.Lock()
        self.questions = {one.name: one for one in plan.learned if one.type.is_free_text}
        self._fitted: dict[str, list[str]] = {}
        self._taught: dict[tuple[str, str], str] = {}
        """By question and case, the oldest first."""

    def use_model(self, artifact: bytes) -> None:
        """Raises VouchlineError if it is no fitted model."""
        from vouchline.schemas.artifacts import read_artifact  # only an app that learns pays for numpy

        document = read_artifact(artifact)
        fits = {name: fit_of(self._plan, document, name) for name in self.questions}
        self._fitted = self._fitted | {name: fit["options"] for name, fit in fits.items() if fit}

    def teach(self, question: str, case: str, lesson: Lesson | None) -> None:
        """Take the lesson of one case, in place of any earlier one. None takes that back."""
        question = self._plan.renames.question(question)
        if question not in self.questions:
            return
        with self._lock:
            self._taught.pop((question, case), None)
            if lesson and isinstance(lesson.answer, str):
                self._taught[question, case] = self._plan.renames.answer(question, lesson.answer)
            if len(self._taught) > MAX_LESSONS:
                del self._taught[next(iter(self._taught))]

    def of(self, question: str) -> dict[str, bool]:
        """Each class, with whether only labels have taught it. The fitted ones are first, then the most often taught.

        A question that was neither fitted nor declared with any class takes free text, and labels give it none.
        """
        fitted = sorted({*self._fitted.get(question, ()), *self.questions[question].learning.meanings})
        with self._lock:
            taught = Counter(answer for (name, _), answer in self._taught.items() if name == question)
        new = [answer for answer, _ in taught.most_common() if fitted and answer not in fitted]
        return dict.fromkeys(fitted, False) | dict.fromkeys(new, True)
