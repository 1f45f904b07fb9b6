"""A promise on the money of one class, among crashes, late and repeated labels, renames and rollbacks."""

import json
from functools import cache
from typing import Literal

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule
from pydantic import BaseModel

from tests.simulation.checks import traces_on
from tests.simulation.cluster import PARTITIONS, WORKERS, Cluster
from tests.simulation.machine import Simulation
from vouchline import App
from vouchline.deciders import Proposal
from vouchline.processors.windows.aggregation import Aggregation, Hopping
from vouchline.schemas.values import dump

FIRST, RENAMED, LOOSER = "first", "renamed", "looser"
TERM = "max_missed 'fraud' by money"


class Payment(BaseModel):
    id: str
    amount: int
    looks_bad: bool


class ByLooks:
    fingerprint = "looks:1"

    def propose(self, task, rows):
        (bad,) = set(task.options) - {"honest"}
        return [Proposal.best_of({bad: p, "honest": 1 - p}) for p in (0.99 if r["looks_bad"] else 0.01 for r in rows)]


def money(amount: int) -> int:
    return amount


def size(amount: int) -> int:
    return amount


@cache
def deployed(edition):
    """One edition renames the class and the weight, and one has another limit."""
    bad, weight = ("scam", size) if edition == RENAMED else ("fraud", money)
    app = App("screen", Payment, was={"size": "money"} if edition == RENAMED else {})
    app.fact(weight)
    kind = app.question("kind", Literal[bad, "honest"])
    if edition == RENAMED:
        kind.option("scam", was="fraud")
    limits = {bad: 0.4 if edition == LOOSER else 0.3}
    kind.learn(["looks_bad"], using=ByLooks(), max_missed=limits, weight=weight.__name__, max_weight=100, audit=0)
    rows = [{"id": "p", "amount": 80, "looks_bad": n % 2 == 0, "kind": "honest" if n % 2 else bad} for n in range(200)]
    assert app.fit(rows).promised
    return app


class WatchedCluster(Cluster):
    """The worker of the gate also reads the calibration records."""

    def _assigned(self, worker, role):
        places = super()._assigned(worker, role)
        return places + [(self.topics["calibration"], 0)] * ((self.topics["_gate"], 0) in places)


class WithTerms(Simulation):
    examples = 3
    steps = 4

    cluster = None

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.cluster = WatchedCluster(deployed, FIRST, lambda: self.now, seed)
        self.log, self.draw = self.cluster.log, self.cluster.random.choice
        self.windows, self.summarized = Aggregation(Hopping(), {}), 0
        self.sent, self.reported = {}, set()
        self.shuffle(40)

    def close(self):
        if self.cluster:
            self.cluster.close()

    @rule(count=st.integers(1, 20))
    def shuffle(self, count):
        actions = [self.pay, self.report, self.work, self.watch] * 3 + [self.retract, self.restart, self.deploy]
        for _ in range(count):
            self.now += 1
            self.draw(actions)()

    # What producers do

    def pay(self, amount=None, looks_bad=None):
        """Too few look honest to break the promise. The largest amount goes to a person."""
        id = f"p{len(self.sent)}"
        looks_bad = len(self.sent) % 5 > 0 if looks_bad is None else looks_bad
        self.sent[id] = {"id": id, "amount": amount or self.draw([10, 50, 100, 500]), "looks_bad": looks_bad}
        self._produce("events", self.sent[id])
        return id

    def report(self, id=None):
        """It may come before the decision, or a second time."""
        if self.sent:
            self.reported.add(id := id or self.draw(list(self.sent)))
            self._produce("labels", {"id": id, "question": "kind", "value": "fraud", "kind": "outcome"})

    def retract(self):
        self.cluster.settle()  # so that it takes back a label which has counted
        if self.reported:
            self._produce("labels", {"id": self.draw(sorted(self.reported)), "question": "kind", "kind": "retract"})

    def _produce(self, short, value):
        topics = self.cluster.topics
        self.log.append(topics[short], json.dumps(value).encode(), None, topics.partition_for(value["id"]))

    # What workers do, and what happens to them

    def work(self):
        for _ in range(self.draw([1, 3, 8])):
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy), crash=self.draw([None, None, None, None, "before", "after"]))

    def watch(self):
        """The windows role starts from its stored state, and reads the last summary again."""
        self.windows = Aggregation(Hopping.model_validate_json(dump(self.windows.hopping)), self.windows.tumbling)
        for summary in self.log.read("_summaries")[max(self.summarized - 1, 0) :]:
            for topic, key, record in self.windows.take(summary.offset, json.loads(summary.value)):
                if topic == "calibration":
                    self.log.append(self.cluster.topics[topic], dump(record), key.encode(), 0)
            self.summarized = summary.offset + 1

    def restart(self):
        self.cluster.owners[self.draw(range(PARTITIONS + 1))] = self.draw(range(WORKERS))
        self.cluster.restart(self.draw(range(WORKERS)), lose_disk=self.draw([False, False, True]))

    def deploy(self):
        self.cluster.deploy([self.draw([FIRST, RENAMED]) for _ in range(WORKERS)])

    # What must hold

    def finish(self):
        if self.cluster:
            self._check_counts()
            self._check_that_a_stop_lasts()
            assert not self.log.read("dead"), "there is a dead letter"
            for trace in list(traces_on(self.log).values())[-8:]:
                assert any(deployed(edition).replay(trace).status == "ok" for edition in (FIRST, RENAMED, LOOSER))

    def _settle(self):
        self.cluster.settle()
        self.watch()
        self.cluster.settle()

    def _answer(self):
        """That to a payment which the model is sure of."""
        self.now += 60_000
        id = self.pay(100, looks_bad=True)
        self._settle()
        decisions = (json.loads(record.value) for record in self.log.read("decisions"))
        return next(decision["answers"]["kind"] for decision in decisions if decision["id"] == id)

    def _check_counts(self):
        """Each case and each first label counts once, by its money."""
        self._settle()
        assert self._answer()["status"] == "ok"
        frauds = [self.sent[id] for id in self.reported]
        missed = sum(one["amount"] for one in frauds if one["amount"] <= 100 and not one["looks_bad"])
        (watch,) = self.windows.hopping.terms["kind"][""]
        labels = [(key, one) for _, counts in watch.cohorts for key, one in counts.get("labels", {}).items()]
        counted = {
            "term": watch.name,
            "cases": sum(counts["cases"] for _, counts in watch.cohorts),
            "labels": sum(one["count"] for _, one in labels),
            "money": 100 * sum(one["total"] for _, one in labels),
            "missed": 100 * sum(one["total"] for key, one in labels if key.endswith(" 1")),
        }
        money = sum(min(one["amount"], 100) for one in frauds)
        expected = {"term": TERM, "cases": len(self.sent), "labels": len(frauds), "money": money, "missed": missed}
        assert counted == pytest.approx(expected), "the watch has counted otherwise"

    def _check_that_a_stop_lasts(self):
        self.now += 60_000
        for id in [self.pay(100, looks_bad=False) for _ in range(40)]:
            self.report(id)
        self._settle()
        self._answer()
        for edition in (RENAMED, FIRST, LOOSER, RENAMED):
            self.cluster.deploy([edition] * WORKERS)
            self.restart()
            for answer in (self._answer(), self._answer()):
                assert ("promise broken" in answer["reasons"][-1]) == (edition != LOOSER), "a stop has been lifted"
