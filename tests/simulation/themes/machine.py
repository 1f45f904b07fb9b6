"""New subjects arrive and are ruled on, among crashes, late lessons, retractions and erasures."""

import json
from collections import Counter, defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests import themed_app
from tests.simulation import erasing
from tests.simulation.checks import traces_on
from tests.simulation.cluster import PARTITIONS, WORKERS, Cluster
from tests.simulation.machine import Simulation
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.erased_state import StateSearch
from vouchline.processors.engine.engine import Engine
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.windows.summaries import Summarizer
from vouchline.schemas import avro
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump
from vouchline.streams.kafka.batch import value_of
from vouchline.streams.kafka.parcels import parcel
from vouchline.streams.roles.engine_driver import KafkaDriver
from vouchline.streams.state.model_sync import ModelSync

_NO_RECORD = KafkaRecord("", 0, 0, 0, None, None, {})


class LearningCluster(Cluster):
    """Each worker has models of its own, which learn from the lessons topic only when they are told to."""

    def __init__(self, app, clock, seed):
        self.app, self.models, self._read, self._made = compiled(app), {}, {}, {}
        super().__init__(lambda _: app, None, clock, seed)
        for worker in range(WORKERS):
            self._load(worker)

    def _load(self, worker):
        self.models[worker] = ModelRegistry(self.app.plan, self.app.manifest)
        self.models[worker].load(themed_app.artifact())
        self._read[worker], self._made[worker] = len(self.log.read("_lessons")), {}
        self._teach(
            worker, sorted({one.key: one for one in self.log.read("_lessons")}.values(), key=lambda one: one.offset)
        )

    def learn(self, worker):
        unread = self.log.read("_lessons")[self._read[worker] :]
        self._read[worker] += len(unread)
        self._teach(worker, unread)

    def _teach(self, worker, records):
        sync = ModelSync.__new__(ModelSync)
        sync._models = self.models[worker]
        for record in records:
            sync._learn(record)

    def restart(self, worker, lose_disk):
        self._load(worker)
        super().restart(worker, lose_disk)

    def _driver(self, worker, role):
        last = role if role in ("extraction", "decision", "check") else "dispatch"
        if last not in self._made[worker]:
            options = {"last_stage": last, "clock": self.clock, "random": lambda: self.random.randbytes(16)}
            driver = KafkaDriver(Engine(self.app, self.models[worker], self.topics, **options), self.topics)
            self._made[worker][last] = driver, Summarizer(self.app.plan, (), 60_000, PARTITIONS)
        return self._made[worker][last]


class WithThemes(Simulation):
    examples = 4
    steps = 6

    cluster = None

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.app = themed_app.declared()
        self.cluster = LearningCluster(self.app, lambda: self.now, seed)
        self.log, self.draw = self.cluster.log, self.cluster.random.choice
        self.cluster.on_commit = self._note_rulings
        self.sent, self.erased, self.ruled_in_time = 0, {}, set()
        for _ in range(24):
            self.send_event()
        self.cluster.settle()
        self.shuffle(30)

    def close(self):
        if self.cluster:
            self.cluster.close()

    @rule(count=st.integers(1, 20))
    def shuffle(self, count):
        actions = [self.send_event, self.send_event, *[self.work, self.let_time_pass, self.learn] * 3]
        actions += [self.rule_on_a_review, self.race_a_run, self.retract, self.restart, self.erase]
        for _ in range(count):
            self.now += 1
            self.draw(actions)()

    # What producers and reviewers do

    def send_event(self):
        self.sent += 1
        self._produce("events", themed_app.message(self.draw([0, 1, 20, 20, 20, 21, 21]), self.sent))

    def rule_on_a_review(self):
        if ids := [review["id"] for review in self._reviews()]:
            self._rule(self.draw(ids))

    def race_a_run(self):
        """Go on until a case is being decided again, and rule on it then."""
        for _ in range(12):
            self.learn()
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy))
            else:
                self.let_time_pass()
            entries = [row["entry"] for row in self._rows() if isinstance(row, dict) and "entry" in row]
            if ids := [entry["decision"]["id"] for entry in entries if "revising" in entry]:
                return self._rule(self.draw(ids))
        return None

    def _rule(self, id):
        self._produce("labels", {"id": id, "question": "team", "value": themed_app.team_of(id)})

    def retract(self):
        if labels := self.log.read("labels"):
            self._produce("labels", json.loads(self.draw(labels).value) | {"value": None, "kind": "retract"})

    def _produce(self, short, value):
        topics = self.cluster.topics
        self.log.append(topics[short], json.dumps(value).encode(), None, topics.partition_for(value["id"]))

    def erase(self):
        """The orders are those that a search of the state finds. What they leave is not cleaned up afterwards."""
        self.cluster.settle()
        decision = self.draw(self._decisions())
        self.erased[decision["case"]] = decision["id"]
        for remainder in erasing.remainders(StateSearch(), self.log, [decision["case"]]):
            if remainder.order:
                order = parcel("erasure", _NO_RECORD, dump([remainder.order]))
                topic = self.cluster.topics["_gate" if remainder.partition == PARTITIONS else "_inbox"]
                self.log.append(topic, order, None, remainder.partition % PARTITIONS)

    # What workers do, and what happens to them

    def work(self):
        for _ in range(self.draw([1, 3, 8])):
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy), crash=self.draw([None, None, None, None, "before", "after"]))

    def learn(self):
        self.cluster.learn(self.draw(range(WORKERS)))

    def let_time_pass(self):
        self.now += 1000
        self.cluster.sweep(self.draw(range(WORKERS)), self.draw([None, None, None, "before", "after"]))

    def restart(self):
        self.cluster.owners[self.draw(range(PARTITIONS + 1))] = self.draw(range(WORKERS))
        self.cluster.restart(self.draw(range(WORKERS)), lose_disk=self.draw([False, False, True]))

    # What must hold

    def _decisions(self):
        return [json.loads(record.value) for record in self.log.read("decisions")]

    def _reviews(self):
        return [json.loads(review) for review in self.log.compacted("reviews").values()]

    def _rows(self):
        return [json.loads(value_of(value)) for value in self.log.compacted("_state").values()]

    def _note_rulings(self, _worker, records):
        """A ruling is in time if its review was still open when it had been read."""
        labels = [json.loads(one.value) for one in records if one.topic == self.cluster.topics["labels"]]
        if ids := {label["id"] for label in labels if label["value"]}:
            self.ruled_in_time |= ids & {review["id"] for review in self._reviews()}

    def finish(self):
        if not self.cluster:
            return
        for _ in range(40):  # longer than a visit waits for a lesson
            self.cluster.settle_and_expire()
            for worker in range(WORKERS):
                self.cluster.learn(worker)
            self.now += 1000
        self._check_revisions()
        self._check_queues()
        self._check_borrowed_lessons()
        for case, trace in traces_on(self.log).items():
            if case not in self.erased and len(trace.records) > 6:
                assert self.app.replay(trace).status == "ok", "a trace does not replay"

    def _check_revisions(self):
        assert not self.log.read("dead"), "there is a dead letter"
        by_id = defaultdict(list)
        for decision in self._decisions():
            by_id[decision["id"]].append((decision["revision"], decision["answers"]["team"]["by"]))
        assert len(by_id) == self.sent
        for id, revisions in by_id.items():
            assert sorted(revisions, key=lambda one: one[0]) in (
                [(0, "s1")],
                [(0, None)],
                [(0, None), (1, "s1")],
                [(0, None), (1, "human")],
            ), f"a needless or doubled revision: {revisions}"
            if id in self.ruled_in_time and id not in self.erased.values():
                assert (1, "human") in revisions, "the model has answered over a ruling"

    def _check_queues(self):
        rows = [row for row in self._rows() if isinstance(row, list) and len(row) == 3]
        themed = {one["id"]: one["questions"]["team"].get("theme") for one in self._reviews()}
        themed = {id: mark["id"] for id, mark in themed.items() if mark}
        listed = [fields["id"] for kind, _, fields in rows if kind == "in theme" and "cleared" not in fields]
        assert sorted(listed) == sorted(themed), "the queues differ from the open reviews"
        waiting = Counter()
        for queue in (fields for kind, _, fields in rows if kind == "theme"):
            waiting[queue["theme"]] += queue["waiting"]
            is_done = queue["to_decide"] == queue["end"] or not (queue["teachers"] and queue["waiting"])
            assert is_done, "a queue is no longer visited"
        assert +waiting == Counter(themed.values()), "the queues differ from the open reviews"
        counts = [fields["count"] for kind, _, fields in rows if kind == "ring"]
        assert counts == [self.sent], "a case counts twice among the recent inputs"

    def _check_borrowed_lessons(self):
        cases = {decision["id"]: decision["case"] for decision in self._decisions()}
        latest = {label["id"]: label["value"] for label in (json.loads(one.value) for one in self.log.read("labels"))}
        labelled = {cases[id]: value for id, value in latest.items() if value and cases[id] not in self.erased}
        in_force = {}
        for (_, key), value in self.log.compacted("_lessons").items():
            case = key.decode().partition("/")[0]
            assert case not in self.erased, "an erased case still has a lesson"
            lesson = avro.published("lesson").decode(value)
            if (
                key.endswith(b"/borrowed")
                and case not in labelled
                and json.loads(lesson["digest"])["teacher"] in labelled
            ):
                in_force[f"{case}/borrowed"] = lesson["answer"]
        for models in self.cluster.models.values():
            assert models.of["team"]._taught == {*labelled, *in_force}, "a worker has learned other lessons"
