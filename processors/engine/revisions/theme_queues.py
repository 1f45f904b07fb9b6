"""The open reviews of each theme, which every partition lists for its own cases.

A queue is one row for the theme and one numbered row for each review, so that no write grows with their number.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypedDict

from vouchline.processors.engine.effects import HandOver, LessonChange
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.records import CaseEntry
from vouchline.processors.engine.renaming import renames_for
from vouchline.processors.engine.revisions.requests import Revisit, Taught
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.protocols.decider import BORROWED
from vouchline.processors.state.store import NEVER, state_key
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump, parse

THEME, IN_THEME = "theme", "in theme"
"""The kinds of these rows."""

PAUSE = 1000
"""The milliseconds between two visits to a queue."""
AT_ONCE = 16
"""How many reviews one visit takes."""
MOST_NUMBERS = 2000
"""How many numbers one visit looks at, as most of a queue's reviews may be closed."""

_OF_CLEARED = ("first_cleared", "cleared", "corrected", "to_recall")


class Place(NamedTuple):
    """Where a case's entry has one of its questions listed."""

    theme: str
    partition: int
    number: int | None
    """None once the question is no longer open."""


class Listed(TypedDict):
    id: str
    case: str


@dataclass
class Queue:
    """A theme's row. The field names are its stored keys."""

    question: str
    """Its first name."""
    theme: str
    first: int = 0
    """No review has a lower number."""
    end: int = 0
    """The next number to be given."""
    waiting: int = 0

    teachers: list[str] = field(default_factory=list)
    """The latest of the theme's cases, on any partition, that have had a label."""
    labels: int = 0
    """How many labels there have been."""
    lent: int = 0
    """How many lessons its reviews have borrowed since a teacher's label last changed."""
    to_teach: int = 0
    """The number of the next review that may borrow a lesson."""
    to_decide: int = 0
    """The number of the next review that may be decided again."""
    awaited: str | None = None
    """The case whose lesson must reach this worker first."""
    is_retracted: bool = False
    """Whether it is the end of that lesson that must."""
    waits: int = 0
    """How many visits have found that it has not."""
    due: int | None = None
    """When it is visited next."""

    # The reviews that it has tried to clear are numbered apart. These keys are stored only if they are set.
    first_cleared: int = 0
    cleared: int = 0
    """The next number to be given."""
    corrected: list[list[Any]] = field(default_factory=list)
    """Each teacher whose ruling has been corrected, with the wrong answer's first name, until all are looked at."""
    to_recall: int = 0
    """The number of the next one to look at."""


class ThemeQueues:
    """One partition's queues during one step."""

    def __init__(self, step: EngineStep, partition: int) -> None:
        self._step = step
        self._state = step.state[partition]

    def get(self, question: str, theme: str) -> Queue:
        stored = self._state.get(state_key(THEME, question, theme))
        return Queue(**parse(stored)[2]) if stored else Queue(question, theme)

    def put(self, queue: Queue) -> None:
        """An empty queue keeps its teachers for a horizon, as cases may still join the theme."""
        key = state_key(THEME, queue.question, queue.theme)
        if not queue.waiting:
            queue.first = queue.end
        if not (queue.waiting or queue.teachers or queue.cleared):
            self._state.delete(key)
            return
        has_work = queue.corrected or (queue.waiting and queue.teachers and queue.to_decide < queue.end)
        queue.due = (queue.due or self._step.now + PAUSE) if has_work else None
        until = self._cleared_until if queue.cleared else self._step.now + self._step.app.horizon
        stored = {name: value for name, value in asdict(queue).items() if value or name not in _OF_CLEARED}
        self._state.put(key, dump((THEME, 1, stored)), queue.due or (NEVER if queue.waiting else until))

    @property
    def _cleared_until(self) -> int:
        """A ruling can be corrected for this long, unless further labels give its case more time."""
        return self._step.now + max(self._step.app.horizon, self._step.app.labels_for)

    def cleared(self, queue: Queue, number: int) -> Listed | None:
        stored = self._state.get(_cleared_key(queue.question, queue.theme, number))
        return parse(stored)[2] if stored else None

    def add_cleared(self, queue: Queue, listed: Listed, entry: CaseEntry) -> None:
        """List a review that is being decided again for its theme, in case the ruling behind that is corrected."""
        self.remove_cleared(queue, entry)
        key = _cleared_key(queue.question, queue.theme, queue.cleared)
        self._state.put(key, dump((IN_THEME, 1, {**listed, "cleared": True})), self._cleared_until)
        entry.setdefault("cleared", {})[queue.question] = queue.cleared
        queue.cleared += 1

    def remove_cleared(self, queue: Queue, entry: CaseEntry) -> None:
        number = entry.get("cleared", {}).get(queue.question)
        if number is not None and (listed := self.cleared(queue, number)) and listed["case"] == entry["case"]:
            self._state.delete(_cleared_key(queue.question, queue.theme, number))

    def listed(self, queue: Queue, number: int) -> Listed | None:
        stored = self._state.get(_listing_key(queue, number))
        return parse(stored)[2] if stored else None

    def add(self, question: str, theme: str, listed: Listed) -> int:
        """Returns the review's number."""
        queue = self.get(question, theme)
        self._state.put(_listing_key(queue, queue.end), dump((IN_THEME, 1, listed)), NEVER)
        queue.end += 1
        queue.waiting += 1
        self.put(queue)
        return queue.end - 1

    def remove(self, question: str, theme: str, number: int) -> None:
        queue = self.get(question, theme)
        if self.listed(queue, number):
            self._state.delete(_listing_key(queue, number))
            queue.waiting -= 1
            self.put(queue)


def _listing_key(queue: Queue, number: int) -> bytes:
    return state_key(IN_THEME, queue.question, queue.theme, str(number))


def _cleared_key(question: str, theme: str, number: int) -> bytes:
    return state_key(IN_THEME, question, theme, "cleared", str(number))


def list_in_themes(step: EngineStep, entry: CaseEntry) -> None:
    """Make the queues agree with the review of a case that is filed under its id."""
    review = entry.get("review")
    shown = review["questions"] if review else {}
    themes = {_first_name(step, entry, name): one["theme"]["id"] for name, one in shown.items() if "theme" in one}
    places = entry.get("themes", {})
    for question, (theme, partition, number) in places.items():
        if number is not None and question not in themes:
            ThemeQueues(step, partition).remove(question, theme, number)
            places[question] = [*Place(theme, partition, None)]
    for question, theme in themes.items():
        if review and (question not in places or Place(*places[question]).number is None):
            partition = step.partitioning.partition_for(review["id"])
            number = ThemeQueues(step, partition).add(question, theme, Listed(id=review["id"], case=entry["case"]))
            entry.setdefault("themes", {})[question] = [*Place(theme, partition, number)]


def leave_themes(step: EngineStep, erased: CaseEntry) -> None:
    """Take an erased case out of its queues, and take back what it has borrowed."""
    for question, (theme, partition, number) in erased.get("themes", {}).items():
        step.effects.lessons.append(LessonChange(erased["case"], question + BORROWED, None))
        if erased.get("labels"):
            announce_label(step, erased, question, is_retracted=True)
        if number is not None:
            ThemeQueues(step, partition).remove(question, theme, number)
        if "cleared" in erased:
            ThemeQueues(step, partition).remove_cleared(Queue(question, theme), erased)


def announce_label(step: EngineStep, entry: CaseEntry, question: str, is_retracted: bool, wrong: Any = None) -> None:
    """Tell every partition that a case's lesson has changed, if it was in a theme. For `wrong`, see `Taught`."""
    question = _first_name(step, entry, question) if "themes" in entry else question
    if stored := entry.get("themes", {}).get(question):
        for partition in range(step.partitioning.partitions):
            _send(step, entry["case"], Taught(question, Place(*stored).theme, partition, is_retracted, wrong))


def call_at_queue(step: EngineStep, partition: int, key: bytes, value: bytes) -> None:
    """The timer of a theme's row. A sweep runs none of the app's code, so the visit goes through the inbox."""
    queue = Queue(**parse(value)[2])
    if queue.due is None:
        step.state[partition].delete(key)
    else:
        step.state[partition].put(key, value, NEVER)
        _send(step, "", Revisit(queue.question, queue.theme, partition))


def _send(step: EngineStep, case: str, request: Taught | Revisit) -> None:
    record = KafkaRecord("", request.partition, 0, step.now, None, None, {})
    step.effects.hand_overs.append(HandOver(request.partition, RequestInput(record, "", case, request)))


def _first_name(step: EngineStep, entry: CaseEntry, question: str) -> str:
    return step.app.plan.renames.first_question(renames_for(step.app.plan, entry).question(question))
