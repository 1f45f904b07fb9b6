"""Emits, and an app that follows another, through rulings, repeats, crashes and moves of partitions in both.

Each app has a cluster of its own, and records are carried from one to the other when a rule says so. The reference
reads an emitted topic as its consumer would, and works out what should stand from the orders and rulings alone.
"""

import json
from functools import cache

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from tests import chained_apps as apps
from tests.simulation.cluster import PARTITIONS, WORKERS, Cluster
from tests.simulation.machine import Simulation, pick, picks

FOLLOWERS = {
    "decisions": apps.payouts_of_decisions,
    "emitted": apps.payouts_of_emitted,
    "keyed": lambda: apps.payouts_of_emitted(key="shop"),
    "deciding": lambda: apps.payouts_of_emitted(key="shop", decides_withdrawals=True),
    "timed": lambda: apps.payouts_of_emitted(key="shop", timed=True),
    "counting": lambda: apps.payouts_of_emitted(counts=True),
}
sides = st.sampled_from(["up", "down"])
_OURS = ("id", "case", "revision", "change", "vouchline")


@cache
def deployed(edition):
    return apps.orders(key="shop") if edition == "orders" else FOLLOWERS[edition]()


def records(cluster, topic):
    """Those of one key are in order."""
    return [*cluster.log.between({}, cluster.log.ends(cluster.log.places(topic)))]


def standing(cluster, topic):
    """By id, the values that a consumer of the topic is left with."""
    held = {}
    for record in records(cluster, topic):
        value = json.loads(record.value)
        if value["change"] == "new":
            assert value["id"] not in held, "a case that stands is emitted again"
            held[value["id"]] = {name: one for name, one in value.items() if name not in _OURS}
        else:
            assert held.pop(value["id"], None) == value["was"] != value["now"], "a notice does not fit what stands"
            if value["now"] is not None:
                held[value["id"]] = value["now"]
    return held


class WithChainedApps(Simulation):
    examples = 30

    @initialize(follower=st.sampled_from(list(FOLLOWERS)), split=st.booleans(), seed=st.integers(0, 1000))
    def start(self, follower, split, seed):
        self.follower = follower
        self.up = Cluster(deployed, "orders", lambda: self.now, seed)
        self.down = Cluster(deployed, follower, lambda: self.now, seed)
        self.up.split = self.down.split = split
        self.orders, self.rulings, self.carried = {}, {}, []

    def close(self):
        for cluster in (getattr(self, side) for side in ("up", "down") if hasattr(self, side)):
            cluster.close()

    def _send(self, cluster, short, value):
        self.now += 1
        cluster.log.append(cluster.topics[short], json.dumps(value).encode(), value["id"].encode())

    @rule(
        shop=st.sampled_from(["acme", "bolt"]),
        eur=st.sampled_from([apps.SMALL, apps.NEEDS_SCREENING, apps.NEEDS_TREASURY]),
    )
    def send_order(self, shop, eur):
        order = {"id": f"o{len(self.orders)}", "shop": shop, "eur": eur}
        self.orders[order["id"]] = order
        self._send(self.up, "events", order)

    @precondition(lambda self: self.orders)
    @rule(
        which=picks,
        outcome=st.sampled_from([None, "approve", "approve", "decline"]),
        speed=st.sampled_from([None, "fast", "hold"]),
    )
    def rule_upstream(self, which, outcome, speed):
        """A label may come before its case, and a second one on a question changes nothing."""
        id = pick(list(self.orders), which)
        for question, value in (("outcome", outcome), ("speed", speed)):
            if value:
                self._send(
                    self.up,
                    "labels",
                    {"id": id, "question": question, "value": self.rulings.setdefault((id, question), value)},
                )

    @precondition(lambda self: self.follower != "decisions" and self.down.log.compacted("reviews"))
    @rule(which=picks)
    def rule_downstream(self, which):
        """By the time that it is read, the review may be out of date."""
        self._pay(pick(list(self.down.log.compacted("reviews").values()), which))

    def _pay(self, review):
        review = json.loads(review)
        self._send(self.down, "labels", {"id": review["id"], "case": review["case"], "question": "pay", "value": True})

    @precondition(lambda self: self.orders)
    @rule(which=picks)
    def repeat_order(self, which):
        self._send(self.up, "events", pick(list(self.orders.values()), which))

    @rule()
    def carry(self):
        for record in records(self.up, self.down.topics["events"]):
            if record not in self.carried:
                self.carried.append(record)
                self._deliver(record)

    @precondition(lambda self: self.carried)
    @rule(which=picks)
    def carry_again(self, which):
        self._deliver(pick(self.carried, which))

    def _deliver(self, record):
        self.now += 1
        self.down.log.append(record.topic, record.value, record.key, record.partition, record.headers)

    @rule(side=sides, crash=st.sampled_from([None, None, None, "before", "after"]), batches=st.integers(1, 6))
    def work(self, side, crash, batches):
        cluster = getattr(self, side)
        for number in range(batches):
            if busy := cluster.busy():
                cluster.work(*cluster.random.choice(busy), crash if number == 0 else None)

    @precondition(lambda self: self.follower == "timed")
    @rule(worker=st.integers(0, WORKERS - 1))
    def let_reviews_fall_due(self, worker):
        self.now += 60_000
        self.down.sweep(worker)

    @rule()
    def settle_upstream_and_carry(self):
        self.up.settle()
        self.carry()

    @rule(side=sides, partition=st.integers(0, PARTITIONS), worker=st.integers(0, WORKERS - 1), lose_disk=st.booleans())
    def move_partition(self, side, partition, worker, lose_disk):
        cluster = getattr(self, side)
        cluster.owners[partition] = worker
        if lose_disk:
            cluster.restart(worker, lose_disk=True)
        cluster.rebalance()

    def _cleared(self):
        """By id, what `orders` should have emitted in the end."""
        cleared = {}
        for id, order in self.orders.items():
            outcome = self.rulings.get((id, "outcome")) if order["eur"] == apps.NEEDS_SCREENING else "approve"
            speed = self.rulings.get((id, "speed"))
            if outcome == "approve" and speed != "hold":
                cleared[id] = {"shop": order["shop"], "eur": order["eur"], "speed": speed}
        return cleared

    def finish(self):
        if not hasattr(self, "down"):
            return
        self.settle_upstream_and_carry()
        self.down.settle()
        cleared = self._cleared()
        assert standing(self.up, "orders.cleared") == cleared, "the wrong orders are cleared"

        reviews = list(self.down.log.compacted("reviews").values())
        under_review = sorted(json.loads(review)["id"] for review in reviews)
        if self.follower == "decisions":
            unscreened = [id for id, order in self.orders.items() if order["eur"] == apps.NEEDS_SCREENING]
            assert under_review == sorted(id for id in unscreened if (id, "outcome") not in self.rulings), (
                "a stale review"
            )
            paid = {id: {} for id in cleared}
        else:
            assert len(set(under_review)) == len(under_review) and set(under_review) <= cleared.keys(), "a stale review"
            for review in reviews:
                self._pay(review)
            self.down.settle()
            paid = {id: {"eur": one["eur"], "speed": one["speed"]} for id, one in cleared.items()}
        assert standing(self.down, "payouts.paid") == paid, "the wrong orders are paid"
        letters = self.up.log.read("dead") + self.down.log.read("dead")
        assert all(b'"lost: ' in letter.value for letter in letters), "a dead letter"

        if self.follower == "counting":
            self._send(self.down, "events", {"id": "last", "change": "new", "shop": "acme", "eur": 0, "speed": None})
            self.down.settle()
            totals = [json.loads(record.value) for record in records(self.down, "payouts.totals")]
            (total,) = (one["shop_total"] for one in totals if one["id"] == "last")
            assert total == sum(one["eur"] for one in cleared.values() if one["shop"] == "acme"), "the wrong total"
