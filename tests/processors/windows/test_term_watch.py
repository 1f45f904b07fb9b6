"""Labels steer a `max_missed` or a weighted promise: seeded simulations of the watch, and the loop in one process."""

import numpy as np
import pytest

from benchmarks.loop import Loop
from tests.processors.learning.payments import payments, screen
from vouchline.processors.windows.aggregation import Aggregation, Hopping
from vouchline.processors.windows.term_watch import TermWatch
from vouchline.schemas.values import dump

NAME = "term"
BATCH = 1000


class Stream:
    """A tenth of the cases are of the class. The share `missed` of those passes the gate, and people get the rest."""

    def __init__(self, seed, audit=0.2, weighted=False, kind="max_missed", limit=0.3):
        self.watch = TermWatch(name=NAME, kind=kind, limit=limit)
        self.random, self.audit, self.weighted = np.random.default_rng(seed), audit, weighted
        self.clock, self.waiting, self.term = 0, [], f"{NAME} at {limit:g}"

    def run(self, batches, missed, used=0.05, audits_ruled=1.0, audits_wait=0, complaints=0.0):
        """Returns the states that it went through. The audits are ruled on together, every `audits_wait` batches."""
        states = set()
        for number in range(batches):
            self.clock += 1000
            for label in self._batch(missed, used, audits_ruled, complaints):
                if label["held"] or not audits_wait:
                    self.watch.add_label(label, self.clock)
                else:
                    self.waiting.append(label)
            while self.waiting and (number + 1) % audits_wait == 0:
                self.watch.add_label(self.waiting.pop(0), self.clock)
            self.watch.review(self.clock)
            states.add("stopped" if self.watch.stopped else self.watch.step)
        return states

    def _batch(self, missed, used, audits_ruled, complaints):
        random, watch = self.random, self.watch
        about = random.random(BATCH) < 0.1
        passed = ~about | (random.random(BATCH) < missed)
        weights = np.minimum(0.2 * (1 + random.pareto(2, BATCH)), 1) if self.weighted else np.ones(BATCH)
        shares = np.where(about, used, 0.01)
        answered = passed & (shares <= 2.0 ** (watch.step - 4)) & (not watch.stopped)
        audit = 1.0 if watch.stopped else self.audit
        drawn = answered & (random.random(BATCH) < audit)
        counts = {"cases": BATCH, "answered": answered.sum(), "drawn": drawn.sum(), "unfamiliar": 0}
        counts |= {"weight": weights.sum(), "answered_weight": weights @ answered}
        counts = {name: float(count) for name, count in counts.items()}
        watch.add_cases(counts | {"exposed": {self.term: counts["answered_weight"]}}, self.clock)
        luck = random.random(BATCH)
        for at in np.flatnonzero(~answered | (drawn & (luck < audits_ruled)) | (about & ~drawn & (luck < complaints))):
            stake = {"weight": weights[at], "audit": audit, "used": {self.term: shares[at] if passed[at] else 2}}
            yield {
                "joint": stake,
                "about": [NAME] if about[at] or watch.kind != "max_missed" else [],
                "wrong": bool(about[at] and passed[at]),
                "held": not answered[at],
                "sampled": bool(drawn[at]),
                "decided": self.clock,
            }


KINDS = pytest.mark.parametrize(
    "terms",
    [
        {},
        {"weighted": True},
        {"weighted": True, "kind": "max_risk", "limit": 0.03},
        {"weighted": True, "kind": "max_error", "limit": 0.03 / 0.93},
    ],
    ids=["missed", "missed money", "max_risk of money", "max_error of money"],
)


@KINDS
def test_a_promise_that_is_just_kept_is_seldom_stopped_and_its_share_is_estimated_without_bias(terms):
    streams = [Stream(seed, **terms) for seed in range(20)]
    assert sum("stopped" in stream.run(12, missed=0.3) for stream in streams) <= 1
    found = [stream.watch.standing() for stream in streams]
    assert np.mean([one["error"] / one["limit"] for one in found]) == pytest.approx(1, abs=0.1)
    assert sum(one["bound"] < one["limit"] for one in found) <= 2


@KINDS
def test_a_broken_promise_is_stopped_stays_so_and_resumes_once_it_holds(terms):
    for seed in range(3):
        stream = Stream(seed, **terms)
        stream.run(5, missed=0.2)
        assert "stopped" in stream.run(12, missed=0.8)
        assert stream.run(3, missed=0.33) == {"stopped"}
        stream.run(8, missed=0.1)
        assert stream.watch.standing()["state"] == "holding"


def test_misses_near_the_cut_tighten_it_until_the_labels_clear_them():
    stream = Stream(0)
    assert "stopped" not in stream.run(10, missed=0.6, used=0.4)
    assert stream.watch.standing().items() >= {"state": "at risk", "threshold": 0.25, "error": 0}.items()
    stream.run(15, missed=0.1, used=0.4)
    assert stream.watch.standing().items() >= {"state": "holding", "threshold": None}.items()


def test_audits_that_are_ruled_on_in_a_burst_stop_nothing():
    assert Stream(0).run(30, missed=0.25, audits_wait=10) == {4}


def test_people_who_skip_the_audits_do_not_make_a_broken_promise_look_kept():
    stream = Stream(0)
    stream.run(30, missed=0.6, audits_ruled=0)
    assert stream.watch.standing().items() >= {"state": "too little data", "error": None}.items()
    assert "stopped" in Stream(0).run(40, missed=0.6, audits_ruled=0.2)


def test_complaints_give_no_estimate_but_stop_a_promise_that_they_alone_contradict():
    kept = Stream(0)
    assert kept.run(20, missed=0.2, complaints=1) == {4}
    assert kept.watch.standing()["error"] == pytest.approx(0.2, abs=0.05)
    assert "stopped" in Stream(0, audit=0.001).run(3, missed=0.6, complaints=1)


def test_labels_on_the_cases_of_another_limit_do_not_count():
    stream = Stream(0)
    stream.term = f"{NAME} at 0.5"
    assert stream.run(10, missed=0.8) == {4}
    assert stream.watch.standing()["labels"] == 0


def test_the_state_stays_small_and_a_label_that_is_very_late_still_counts():
    stream = Stream(0, audit=0.02)
    stream.run(150, missed=0.2, audits_wait=150)
    assert len(stream.watch.model_dump_json()) < 25_000
    assert stream.watch.standing()["error"] == pytest.approx(0.2, abs=0.06)


def play(loop, rows):
    """People label what is left to them, and the audits."""
    decisions = []
    for start in range(0, len(rows), 100):
        batch = [row | {"id": f"{loop.clock}-{n}"} for n, row in enumerate(rows[start : start + 100])]
        decisions += loop.decide(batch)
        for row in batch:
            if row["id"] in loop.reviewed:
                loop.label(row["id"], "fraud", row["fraud"])
    return decisions


def states(loop):
    return {record["kind"]: record["state"] for record in loop.published["calibration"]}


@pytest.mark.parametrize(
    ("options", "term", "others"),
    [
        ({"max_risk": 0.4}, "max_missed True", {"max_risk"}),
        ({"weight": "amount", "max_weight": 50, "per": "region"}, "max_missed True by amount", set()),
    ],
)
def test_frauds_that_look_honest_stop_the_question_good_labels_resume_it_and_all_replays(options, term, others):
    app = screen(max_missed={True: 0.3}, audit=0.5, **options)
    assert app.fit(payments(1500, rate=0.3)).promised
    loop = Loop(app, apart=500)
    decisions = play(loop, payments(300, 1, rate=0.3))
    assert states(loop).keys() == {term, *others}
    assert states(loop)[term] == "holding"

    unseen = [row | {"chance": 0.0001} for row in payments(500, 2, rate=0.3)]
    decisions += (bad := play(loop, unseen))
    assert states(loop)[term] == "stopped"
    assert {decision["fraud"].status for decision in bad[-50:]} == {"abstain"}
    by_version = {record["version"]: record for record in loop.published["calibration"]}
    assert by_version[bad[-1]["fraud"].calibration].items() >= {"kind": term, "state": "stopped"}.items()

    decisions += (good := play(loop, payments(1000, 3, rate=0.3, apart=4)))
    assert sum(decision["fraud"].by == "s1" for decision in good[-100:]) > 70
    assert all(app.replay(decision.trace) for decision in decisions[::29])

    again, outputs = Aggregation(Hopping(), {}), []
    for offset, summary in enumerate(loop.summaries, 1):  # with the state stored and read between all summaries
        again = Aggregation(Hopping.model_validate_json(again.hopping.model_dump_json()), again.tumbling)
        outputs += [output.record for output in again.take(offset, summary) if output.topic == "calibration"]
    assert dump(outputs) == dump(loop.published["calibration"])
