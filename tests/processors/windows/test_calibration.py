"""Labels steer dispatch, with the loop in one process."""

import random

import pytest

from benchmarks.loop import Loop
from tests.processors.learning.scripted import answer, desk, examples
from vouchline.processors.app.app import runtime
from vouchline.processors.windows.calibration import PROOF, Calibration
from vouchline.schemas.values import iso, now


def looped(**options):
    app, _ = desk(**({"max_risk": 0.05} if options.pop("risk", False) else {"max_error": 0.05}) | options)
    app.fit(examples(1500, 0.995) + examples(300, 0.93))
    return app, Loop(app, apart=1000)


def play(loop, rows, labelled=lambda decision, row: True):
    answers = []
    for start in range(0, len(rows), 10):
        batch = [row | {"id": f"{loop.clock}-{n}"} for n, row in enumerate(rows[start : start + 10])]
        for row, decision in zip(batch, loop.decide(batch), strict=True):
            answers.append(decision)
            if labelled(decision, row):
                loop.label(row["id"], "topic", row["topic"])
    return answers


def alone(decisions):
    return sum(decision["topic"].by == "s1" for decision in decisions) / len(decisions)


def latest(loop):
    return loop.published["calibration"][-1]


@pytest.mark.parametrize("risk", [False, True], ids=["max_error", "max_risk"])
def test_harm_stops_the_question_good_labels_resume_it_and_all_replays(risk):
    app, loop = looped(risk=risk)
    decisions = play(loop, examples(30, 0.995, right=1))
    assert latest(loop)["state"] == "too little data"
    decisions += play(loop, examples(300, 0.995, right=1))
    assert (latest(loop)["state"], latest(loop)["error"], latest(loop)["coverage"]) == ("holding", 0, 1)

    decisions += (bad := play(loop, examples(300, 0.995, right=0.5)))
    assert (latest(loop)["state"], alone(bad[50:])) == ("stopped", 0)
    assert bad[-1]["topic"].calibration in {
        r["version"] for r in loop.published["calibration"] if r["state"] == "stopped"
    }
    decisions += (good := play(loop, examples(300, 0.995, right=1)))
    assert (alone(good[:59]), alone(good[200:]), latest(loop)["state"]) == (0, 1, "holding")
    assert all(app.replay(decision.trace) for decision in decisions[::7])


def test_errors_among_the_riskier_answers_tighten_the_threshold_until_labels_clear_them():
    _, loop = looped()

    def mixed(right, seed):
        rows = examples(800, 0.995, right=1, seed=seed) + examples(200, 0.93, right=right, seed=seed)
        return random.Random(seed).sample(rows, len(rows))

    rows = mixed(0.65, 1)
    decisions = play(loop, rows)
    assert (latest(loop)["state"], latest(loop)["error"]) == ("at risk", 0)
    assert 0.005 <= latest(loop)["threshold"] < 0.07
    assert [d["topic"].by == "s1" for d in decisions[-200:]] == [row["sure"] > 0.99 for row in rows[-200:]]
    assert alone(play(loop, mixed(1, 2))[-200:]) == 1
    assert (latest(loop)["state"], latest(loop)["threshold"]) == ("holding", None)


@pytest.mark.parametrize(("labels", "threshold"), [(98, 0.05), (99, None)])
def test_a_threshold_is_lifted_only_when_the_labels_each_counted_once_prove_the_promise(labels, threshold):
    """With no error, n labels prove 5% at each of 8 steps if 0.95 ** n <= 0.05 / 8, which takes 99."""
    calibration = Calibration(kind="max_error", limit=0.05, step=4)
    for _ in range(labels):
        calibration.add_label({"decided": 0, "risk": 0.01, "held": True, "sampled": True, "wrong": False}, 0)
    calibration.close(60_000, 60_000, {})
    assert calibration.standing()["threshold"] == threshold


def test_cases_that_the_gate_refused_are_no_evidence():
    _, loop = looped()
    rows = examples(300, 0.995, right=1) + examples(300, 0.6, right=0)
    play(loop, random.Random(0).sample(rows, 600))
    assert (latest(loop)["state"], latest(loop)["wrong"]) == ("holding", 0)
    assert latest(loop)["coverage"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("right", "stops"), [(0.98, False), (0.7, True)])
def test_complaints_count_by_their_number_and_not_as_a_sample(right, stops):
    _, loop = looped(audit=0.001)
    play(loop, examples(1500, 0.995, right=right), lambda _, row: row["guess"] != row["topic"])
    assert (latest(loop)["state"] == "stopped") == stops


def test_harm_in_one_group_stops_only_that_group():
    app, _ = desk(max_error=0.05, per="region")
    app.fit(examples(800, 0.995, region="north") + examples(800, 0.995, region="south"))
    loop = Loop(app, apart=1000)
    play(loop, examples(50, 0.995, right=0, region="south"))
    assert [alone(play(loop, examples(20, 0.995, right=1, region=r))) for r in ("north", "south")] == [1, 0]


def order(version, expires, state="holding"):
    promise = {"question": "topic", "group": "", "kind": "max_error", "limit": 0.05}
    return promise | {"version": version, "state": state, "threshold": None, "expires": iso(now() + expires)}


def test_a_stale_calibration_keeps_its_order_and_lets_no_case_borrow_risk():
    app, _ = looped()
    for _ in range(50):
        answer(app, sure=0.995)
    runtime(app).driver.context.apply_calibration(order("1.1.1", 60_000))
    assert answer(app, sure=0.93).by == "s1"
    runtime(app).driver.context.apply_calibration(order("2.1.1", -1))
    assert (answer(app, sure=0.995).by, answer(app, sure=0.93).by) == ("s1", None)
    assert "stale" in answer(app, sure=0.93).reasons[-1]
    runtime(app).driver.context.apply_calibration(order("10.1.1", -1, "stopped"))
    runtime(app).driver.context.apply_calibration(order("9.1.1", 60_000))  # an older one, sent again
    assert (answer(app, sure=0.995).by, answer(app).calibration) == (None, "10.1.1")


@pytest.mark.parametrize("stopped", [False, True], ids=["false stops", "false resumptions"])
def test_at_exactly_the_promised_error_a_change_of_state_is_as_rare_as_stated(stopped):
    chance, changes, labels = random.Random(0), 0, 20 * PROOF
    calibration = Calibration(kind="max_error", limit=0.05, stopped=stopped)
    for _ in range(labels):
        verdict = {"decided": 0, "risk": 0.01, "held": stopped, "sampled": True, "wrong": chance.random() < 0.05}
        calibration.add_label(verdict, 0)
        if calibration.stopped != stopped:
            calibration, changes = Calibration(kind="max_error", limit=0.05, stopped=stopped), changes + 1
    assert 0 < changes <= labels / PROOF * 1.5  # 20 at most are expected, give or take 4.5


def test_the_bound_is_clopper_and_pearsons_and_delay_and_coverage_are_of_the_labels():
    calibration = Calibration(kind="max_error", limit=0.05)
    for number in range(100):
        calibration.add_label({"decided": 0, "risk": 0.01, "held": False, "sampled": True, "wrong": number == 0}, 4000)
    calibration.close(60_000, 60_000, {"cases": 500, "passed": 400, "answered": 400, "unfamiliar": 50})
    standing = calibration.standing()
    assert standing["bound"] == pytest.approx(0.04656, abs=1e-5)  # 1 in 100, one-sided, from the tables
    assert standing.items() >= {"error": 0.01, "label_coverage": 0.25, "label_delay": 4, "novel_share": 0.1}.items()
    calibration.close(61 * 60_000, 60_000, {})
    assert (calibration.standing()["labels"], calibration.standing()["state"]) == (0, "too little data")


def test_a_stopped_question_resumes_under_a_threshold_if_only_its_safer_answers_are_proved():
    calibration = Calibration(kind="max_error", limit=0.05, stopped=True)
    for number in range(1, 1000):
        risk, wrong = (0.02, False) if number % 2 else (0.04, number % 10 == 0)  # a tenth of all are wrong
        calibration.add_label({"decided": 0, "risk": risk, "held": True, "sampled": True, "wrong": wrong}, 0)
        if not calibration.stopped:
            break
    assert (calibration.standing()["state"], calibration.standing()["threshold"]) == ("at risk", 0.025)
    assert number > 2 * 120  # it takes more proof than resuming in full
