"""How far 100 rulings go after a shift, when each is on the typical case of the largest theme. `shifts.py` runs it."""

from statistics import mean
from typing import Any, NamedTuple

from benchmarks import intents
from benchmarks.intents import BEFORE, Row, Split
from vouchline import App
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.cases.themes import LARGE, Member, members_in, themes_of
from vouchline.processors.drivers.case_file import CaseFile
from vouchline.processors.drivers.local import LocalDriver, local_record
from vouchline.processors.engine.effects import Effects
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.inputs import EventInput, LabelInput
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.state.partitioned import SinglePartition
from vouchline.schemas.values import dump, now

RULINGS, QUESTION = 100, "intent"
BATCH = 50
_SECONDS_PER_RULING = 10


class Outcome(NamedTuple):
    scores: list[tuple[float, float]]
    """For each thousand, the share that its first decisions answered alone, and the share of those that was wrong."""
    waiting: int
    """How many reviews had a theme, among the cases before the last ruling."""
    cleared: int
    """How many reviews the app answered by deciding them again."""
    cleared_wrong: int
    cleared_risk: float
    """The sum of the risks that it gave for those."""
    alarms: tuple[int, int]
    """How many themes grew large enough for an alarm, before the shift and after it."""


class Desk:
    """The app's engine with no broker, and what its reviews show a reviewer."""

    def __init__(self, app: App) -> None:
        built, self.now = compiled(app), now()
        models = ModelRegistry(built.plan, built.manifest)  # so that the caller's app learns nothing
        models.load(runtime(app).artifact or b"")
        engine = Engine(built, models, SinglePartition(), clock=lambda: self.now)
        self.driver = LocalDriver(engine, CaseFile(), self._hear)
        self.members: dict[str, list[Member]] = {}
        self.first: dict[str, Any] = {}
        self.cleared: dict[str, Any] = {}
        self.large: set[str] = set()
        self.themed = 0

    def _hear(self, effects: Effects) -> None:
        for case, review, is_new, _ in effects.reviews:
            self.members[case] = members = members_in(dict(review)) if review else []
            self.large |= {member.mark["id"] for member in members if member.mark["size"] >= LARGE}
            self.themed += is_new and bool(members)
        for decision, *_ in effects.decisions:
            answer = decision["answers"][QUESTION]
            if not decision["revision"]:
                self.first[decision["id"]] = answer["value"]
            elif answer["by"] == "s1":
                self.cleared[decision["id"]] = answer

    def send(self, rows: list[Row]) -> None:
        self.now += 1000
        self.driver.run(*(EventInput(local_record(dump(intents.event(row)), self.now), 0) for row in rows))

    def label(self, answers: dict[str, str]) -> None:
        labels = ({"id": id, "question": QUESTION, "value": value} for id, value in answers.items())
        self.driver.run(*(LabelInput(local_record(dump(label), self.now), 0) for label in labels))

    def rule(self, truth: dict[str, str]) -> None:
        """Rule on the case that the list of themes shows first, and give the app time to follow that up."""
        for theme in themes_of(member for members in self.members.values() for member in members)[:1]:
            self.label({theme.event_id: truth[theme.event_id]})
        for _ in range(_SECONDS_PER_RULING):
            self.now += 1000
            self.driver.catch_up()


def run(app: App, split: Split, sittings: int = 1) -> Outcome:
    """`app` is fitted, and the split's stream has 3,000 events after the shift.

    The rulings are made in so many equal `sittings`, evenly spaced, of which the last comes after the 2,000th.
    """
    desk, truth = Desk(app), {row["id"]: row[QUESTION] for row in split.stream}
    false_alarms = waiting = 0
    for start in range(0, len(split.stream), BATCH):
        desk.send(split.stream[start : start + BATCH])
        since_shift = start + BATCH - BEFORE
        if since_shift == 0:
            false_alarms = len(desk.large)
        if 0 < since_shift <= 2000 and since_shift % (2000 // sittings) == 0:
            waiting = desk.themed
            for _ in range(RULINGS // sittings):
                desk.rule(truth)
    return Outcome(
        intents.score(split.stream, [desk.first[row["id"]] for row in split.stream]),
        waiting,
        len(desk.cleared),
        sum(answer["value"] != truth[id] for id, answer in desk.cleared.items()),
        sum(answer["promise"]["risk"] for answer in desk.cleared.values()),
        (false_alarms, len(desk.large) - false_alarms),
    )


def summary(outcomes: list[Outcome]) -> dict[str, Any]:
    """The figures beside those of the thousands."""
    cleared = sum(one.cleared for one in outcomes)
    return {
        "waiting": round(mean(one.waiting for one in outcomes)),
        "cleared": round(cleared / len(outcomes)),
        "cleared_wrong": round(sum(one.cleared_wrong for one in outcomes) / max(cleared, 1), 4),
        "cleared_risk": round(sum(one.cleared_risk for one in outcomes) / max(cleared, 1), 4),
        "alarms_before": round(mean(one.alarms[0] for one in outcomes), 2),
        "alarms_after": round(mean(one.alarms[1] for one in outcomes), 1),
    }
