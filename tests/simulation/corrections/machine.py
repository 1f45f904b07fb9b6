"""Rulings and corrections race and come again, among crashes and moves. A naive model follows each case's labels."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Literal

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule
from pydantic import BaseModel

from tests.simulation.checks import traces_on
from tests.simulation.cluster import PARTITIONS, WORKERS, Cluster
from tests.simulation.machine import Simulation
from vouchline import App
from vouchline.schemas import avro
from vouchline.schemas.framing import Framer

TEAMS = {"pay": "payouts", "hold": "checks", "refuse": "letters"}
PAID = "desk.paid"
YEAR = 365 * 86_400_000


class Claim(BaseModel):
    id: str
    is_large: bool


@cache
def deployed(has_dependent):
    """A person decides every outcome, and may not pay a large claim. With a dependent, a revision needs a run."""
    app = App("desk", Claim)
    outcome = app.question("outcome", Literal["pay", "hold", "refuse"], severity=["refuse", "hold", "pay"])
    outcome.rule(lambda id: None)

    @outcome.require(otherwise="hold")
    def is_small(is_large: bool) -> bool:
        return not is_large

    @outcome.require()
    def is_usual(is_large: bool) -> bool:
        return not is_large

    if has_dependent:
        app.question("team", str).rule(lambda outcome: TEAMS[outcome])
    app.emit(PAID, when=lambda outcome: outcome == "pay", on_revision="replace")
    return app


@dataclass
class Model:
    """One case, by the manual. `times` are those of its published revisions."""

    is_large: bool
    times: list
    answers: list = field(default_factory=lambda: [None])
    counted: list = field(default_factory=list)
    """The labels that have joined it."""
    corrections: list = field(default_factory=list)

    def outcome(self, label, sent):
        is_barred = self.is_large and label["value"] == "pay"
        seen = label.get("replaces")
        if label["kind"] == "correction":
            if label in self.corrections:
                return "repeat" if seen is not None or label["value"] == self.answers[-1] else "dead"
            if label["value"] == self.answers[-1]:
                self.corrections.append(label)
                return "repeat"
            if self.answers == [None] or is_barred or (seen is not None and seen < len(self.answers) - 1):
                return "dead"
            self.corrections.append(label)
        elif self.answers == [None]:
            if is_barred:
                return "dead"
        elif ("ruling", label["by"], label["value"]) in self.counted:
            return "repeat"
        elif seen is not None or (sent < self.times[: len(self.answers)][-1] and not self._has_ruled(label["by"])):
            return "dead"
        if label["kind"] == "correction" or self.answers == [None]:
            self.answers.append(label["value"])
        self.counted.append((label["kind"], label["by"], label["value"]))
        return "joined"

    def _has_ruled(self, by):
        """Whether the answer is this sender's ruling."""
        return len(self.answers) == 2 and self.counted[0][1] == by


class WithCorrections(Simulation):
    examples = 6
    steps = 4

    cluster = None

    @initialize(has_dependent=st.booleans(), seed=st.integers(0, 2**32))
    def start(self, has_dependent, seed):
        self.app, self.cluster = deployed(has_dependent), Cluster(deployed, has_dependent, lambda: self.now, seed)
        self.log, self.draw, self.claims = self.cluster.log, self.cluster.random.choice, {}
        self.send_event()
        self.shuffle(40)

    def close(self):
        if self.cluster:
            self.cluster.close()

    @rule(count=st.integers(5, 30))
    def shuffle(self, count):
        actions = [self.send_event, self.send_again, self.restart, *[self.send_label, self.work] * 5]
        for _ in range(count):
            self.now += 1
            self.draw(actions)()

    def send_event(self):
        id = f"c{len(self.claims)}"
        self.claims[id] = self.draw([False, False, True])
        self._produce("events", {"id": id, "is_large": self.claims[id]})

    def send_label(self):
        id, kind = self.draw(list(self.claims)[-2:]), self.draw(["ruling", "correction", "correction"])
        label = {"id": id, "question": "outcome", "value": self.draw(list(TEAMS)), "by": self.draw(["ann", "bob"])}
        seen = self.draw([{}, {"replaces": max(len(self._revisions()[id]) - 1, 0)}])
        self._produce("labels", label | {"kind": kind} | seen)

    def send_again(self):
        if labels := self.log.read("labels"):
            self._produce("labels", json.loads(self.draw(labels).value))

    def _produce(self, short, value):
        topics = self.cluster.topics
        self.log.append(topics[short], json.dumps(value).encode(), None, topics.partition_for(value["id"]))

    def work(self):
        for _ in range(self.draw([1, 3, 8])):
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy), crash=self.draw([None, None, None, None, "before", "after"]))

    def restart(self):
        self.cluster.owners[self.draw(range(PARTITIONS + 1))] = self.draw(range(WORKERS))
        self.cluster.restart(self.draw(range(WORKERS)), lose_disk=self.draw([False, False, True]))

    def _revisions(self):
        by_id = defaultdict(list)
        for record in self.log.read("decisions"):
            by_id[(decision := json.loads(record.value))["id"]].append(decision)
        return by_id

    def finish(self):
        if not self.cluster:
            return
        self.cluster.settle()
        revisions = self._revisions()
        models = {id: Model(is_large, list(map(_time_of, revisions[id]))) for id, is_large in self.claims.items()}
        self._check_outcomes(models)
        emitted = {key.decode() for key, value in self.log.latest(PAID).items() if value}
        for id, model in models.items():
            values = [{name: one["value"] for name, one in each["answers"].items()} for each in revisions[id]]
            assert [one["outcome"] for one in values] == model.answers, "the wrong revisions were made"
            assert all(one.get("team") in (None, TEAMS.get(one["outcome"])) for one in values), "a stale dependent"
            assert (revisions[id][0]["case"] in emitted) == (model.answers[-1] == "pay"), "a wrong emit stands"
        for trace in traces_on(self.log).values():
            assert self.app.replay(trace).status == "ok", "a trace does not replay"
        self.now += YEAR
        self.cluster.settle_and_expire()
        left = b"".join(self.log.compacted("_state").values())
        assert b'"closed"' not in left, "a closed case has outlived its time for labels"

    def _check_outcomes(self, models):
        found, joined = defaultdict(list), defaultdict(list)
        for record in self.log.read("dead"):
            found[_place(json.loads(record.value))].append("dead")
        for record in self.log.read("_skips"):
            found[_place(avro.published("skip").decode(record.value))].append("repeat")
        for record in self.log.read("_joined"):
            label = Framer("joined", "", True, None).decode(record.value)
            joined[label["id"]].append((label["kind"], label["by"], label["value"]))
        for record in self.log.read("labels"):
            label = json.loads(record.value)
            outcome = models[label["id"]].outcome(label, record.timestamp)
            wanted = [] if outcome == "joined" else [outcome]
            assert found[record.partition, record.offset] == wanted, f"a wrong outcome: {label} is to be {outcome}"
        assert all(joined[id] == model.counted for id, model in models.items()), "the wrong labels count"


def _place(outcome):
    return outcome["origin"]["partition"], outcome["origin"]["offset"]


def _time_of(decision):
    return round(1000 * datetime.fromisoformat(decision["at"]).timestamp())
