"""Proposals, approvals, retractions and corrections, among crashes, deploys, defaults and orders to decide again."""

import json
from collections import Counter, defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.simulation.approvals import apps, reference
from tests.simulation.checks import traces_on
from tests.simulation.cluster import PARTITIONS, WORKERS
from tests.simulation.machine import Simulation
from tests.simulation.timed.cluster import TimedCluster
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.verify import read_chain, verify
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.revisions.requests import Again
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.parcels import encode_request

TERMS = [((), None), (apps.ANSWERS, None), (("approve",), 10_000), (("approve", "hold"), 100)]
PEOPLE = ["ann", "Ann", "bob", "bob", "cy", None]


class WithApprovals(Simulation):
    """A case's labels keep their order. The workers catch up before whatever could race those."""

    examples = 10
    steps = 6

    cluster = None

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.editions = [apps.Edition(*terms, has_payout=seed % 2 == 1) for terms in TERMS]
        self.edition = self.editions[1 + seed % 3]
        self.cluster = TimedCluster(apps.deployed, self.edition, lambda: self.now, self._tick, seed)
        self.log, self.draw = self.cluster.log, self.cluster.random.choice
        self.cases = {}
        self.send_event()
        self.shuffle(30)

    def _tick(self):
        self.now += 1

    def close(self):
        if self.cluster:
            self.cluster.close()

    @rule(count=st.integers(1, 20))
    def shuffle(self, count):
        actions = [*[self.send_label] * 12, *[self.work] * 3, self.send_event, self.send_event, self.restart]
        for _ in range(count):
            self._tick()
            self.draw([*actions, self.deploy, self.order, self.draw([self.fall_due, self.compare])])()

    def send_event(self):
        event = {"id": f"payment-{len(self.cases)}", "amount": self.draw([50, 5_000, 20_000, None])}
        self.cases[event["id"]] = reference.Case(event["amount"], self.edition)
        self._produce("events", event)

    def send_label(self):
        event_id = self.draw(list(self.cases)[-3:])
        case, by = self.cases[event_id], self.draw(PEOPLE)
        usual, other = ("correction", "ruling") if case.answers else ("ruling", "correction")
        kind = self.draw([*[usual] * 5, other, "retract"])
        value = (
            None if kind == "retract" else self.draw([*apps.ANSWERS, case.proposal[1] if case.proposal else "approve"])
        )
        if kind == "ruling" and case.answers:  # it is about a correction only if it is sent after that is proposed
            self.cluster.settle()
        case.label(kind, by, value, self.edition)
        label = {"id": event_id, "question": "outcome", "kind": kind, "value": value, "by": by}
        self._produce("labels", label | {"note": f"{by} at {self.now}"})

    def _produce(self, short, value):
        self.log.append(self.cluster.topics[short], json.dumps(value).encode(), value["id"].encode())

    def work(self):
        for _ in range(self.draw([1, 3, 8])):
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy), crash=self.draw([None, None, None, "before", "after"]))

    def restart(self):
        self.cluster.owners[self.draw(range(PARTITIONS + 1))] = self.draw(range(WORKERS))
        self.cluster.restart(self.draw(range(WORKERS)), lose_disk=self.draw([False, False, True]))

    def deploy(self):
        self.cluster.settle()
        self.edition, self.cluster.split = self.draw(self.editions), self.draw([False, True])
        self.cluster.deploy([self.edition] * WORKERS)

    def order(self):
        self.cluster.settle()
        topics, nothing = self.cluster.topics, KafkaRecord("", 0, 0, 0, None, None, {})
        for review in self._reviews().values():
            self.cases[review["id"]].decide_again(self.edition)
            order = RequestInput(nothing, review["id"], review["case"], Again(["outcome"], "olga"))
            self.log.append(topics["_inbox"], encode_request(order), None, topics.partition_for(review["id"]))
        self.cluster.settle()

    def fall_due(self):
        self.cluster.settle()
        for _ in range(4):  # a worker learns only by looking again how far the others have read
            self.now += 2 * apps.DUE_AFTER
            self.cluster.settle_and_expire()
        for case in self.cases.values():
            case.fall_due()

    def _reviews(self):
        return {review["id"]: review for review in map(json.loads, self.log.compacted("reviews").values())}

    def compare(self):
        self.cluster.settle()
        reviews = self._reviews()
        for event_id, case in self.cases.items():
            proposed = reviews[event_id]["questions"]["outcome"].get("proposed") if event_id in reviews else None
            assert (proposed and (proposed["by"].lower(), proposed["value"])) == case.proposal, "a wrong proposal"
            assert (event_id in reviews) == bool(case.proposal or not case.answers), "a wrong review"

    def finish(self):
        if not self.cluster:
            return
        self.compare()
        revisions, traces = defaultdict(list), traces_on(self.log)
        for decision in (json.loads(record.value) for record in self.log.read("decisions")):
            revisions[decision["id"]].append(decision)
        deployed = {apps.deployed(one).version: apps.deployed(one) for one in self.editions}
        for event_id, case in self.cases.items():
            decisions = revisions[event_id]
            trace = traces[decisions[0]["case"]]
            trace.manifests = {version: compiled(app).manifest for version, app in deployed.items()}
            assert verify(trace, decisions, 10**6).status == "ok", "a decision is not its trace's"
            assert _answers_in(trace) == case.answers, "a wrong revision"
            if len({decision["version"] for decision in decisions}) == 1:
                assert deployed[decisions[0]["version"]].replay(trace).status == "ok", "it does not replay"
        self._check_joined()

    def _check_joined(self):
        framer = Framer("joined", "", True, None)
        labels = (framer.decode(record.value) for record in self.log.read("_joined"))
        joined = Counter((label["id"], label["revised"]) for label in labels if label["kind"] != "retract")
        for event_id, case in self.cases.items():
            assert joined[event_id, True] == sum(bool(people) for _, people in case.answers), "a ruling is miscounted"
            assert joined[event_id, False] <= case.late_rulings, "a proposal was counted"


def _answers_in(trace):
    """Each answer that a label or a default gave, with the people behind it, whose notes must be there too."""
    found = []
    for payload in (entry.values() for entry in read_chain(trace)):
        cause = payload.get("cause", payload)
        if label := cause.get("label"):
            people = [one for one in (label.get("proposed"), label) if one]
            assert all(one["note"].startswith(str(one.get("by"))) for one in people), "a note is another's"
            found.append((label["value"], [one.get("by") and one["by"].lower() for one in people]))
        elif "timeouts" in cause:
            found.append(("decline", []))
    return found
