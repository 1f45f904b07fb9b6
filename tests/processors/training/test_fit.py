import re
from math import comb
from pathlib import Path
from typing import Literal

import pytest

from tests.processors.building import part, shop
from tests.processors.learning.scripted import Quick, Slow, answer, desk, examples, not_fraud, review, served
from vouchline import CatalogError, InvalidEvent, VouchlineError
from vouchline.deciders import Head, RuleList
from vouchline.processors.training.promotion import refusals

MIXED = [*examples(600), *examples(400, 0.6)]


class Remembering(Quick):
    """Notes the rows that it is trained on, by their `second`."""

    def __init__(self):
        super().__init__()
        self.trained, self.asked = [], []

    def train(self, task, rows, answers):
        self.trained.append({row["second"] for row in rows})
        return {}

    def restore(self, task, state):
        return self

    def propose(self, task, rows):
        self.asked.append({row["second"] for row in rows})
        return super().propose(task, rows)


def numbered(count, start=0):
    return [row | {"second": str(number)} for number, row in enumerate(examples(count), start)]


def test_a_model_is_tuned_and_calibrated_on_examples_that_it_was_not_trained_on():
    decider = Remembering()
    report = str(desk(max_error=0.05, using=decider)[0].fit(numbered(500)))
    (draft, final), (tuning, calibration) = decider.trained, decider.asked
    assert not draft & tuning and draft | tuning == final
    assert not final & calibration and len(final | calibration) == 500
    assert f"500 examples, {len(final)} to train and tune, {len(calibration)} to calibrate" in report


def test_examples_that_are_given_for_calibration_are_used_for_that_alone():
    decider = Remembering()
    desk(max_error=0.05, using=decider)[0].fit(numbered(100), calibration=numbered(80, 100))
    assert (decider.trained[-1], decider.asked[-1]) == (set(map(str, range(100))), set(map(str, range(100, 180))))


@pytest.mark.parametrize(("promise", "needed"), [({"max_error": 0.05}, 59), ({"max_risk": 0.05}, 19)])
def test_with_one_example_too_few_nothing_is_promised_and_a_person_gets_every_case(promise, needed):
    app, flawless = desk(**promise)[0], examples(needed, right=1)
    fit = app.fit(flawless, calibration=flawless[1:])
    assert not fit.promised and "too few examples" in str(fit) and f"needs {needed}" in str(fit)
    assert "the examples support no promise" in answer(app).reasons
    assert app.fit(flawless, calibration=flawless).promised and answer(app).by == "s1"


def test_a_confident_model_that_errs_is_promised_nothing():
    app = desk(max_error=0.05)[0]
    assert "the model errs too often" in str(app.fit(examples(600, right=0.8)))
    assert answer(app).status == "abstain"


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("using", [Head(), RuleList(), Quick()], ids=lambda decider: type(decider).__name__)
def test_a_handful_of_examples_gives_a_report_and_no_promise(using, count):
    reads = {} if isinstance(using, Quick) else {"reads": ["sure"]}
    app = desk(max_error=0.05, using=using, slow=Slow(), **reads)[0]
    assert "too few examples" in str(app.fit(examples(count)))
    assert answer(app).status == "abstain"


@pytest.mark.parametrize(
    ("rows", "error", "advice"),
    [
        ([], VouchlineError, "too few examples to fit topic"),
        ([{"subject": "card"}] * 9, VouchlineError, "no row has that column"),
        (examples(9, region="abroad"), VouchlineError, "only 0 of its 9 examples reach the model"),
        ([{"topic": "card"}, {"topic": "cards"}], InvalidEvent, "row 2: topic: 'cards' is not one of"),
        ([{"topic": "card", "sure": "very"}], InvalidEvent, "row 1: sure"),
    ],
)
def test_examples_that_cannot_be_used_are_refused(rows, error, advice):
    app, topic = desk(max_error=0.05)
    topic.require(served)
    with pytest.raises(error, match=advice):
        app.fit(rows)


def test_an_app_with_only_rules_has_nothing_to_fit():
    app, outcome = shop()
    outcome.rule(part("always", "refund"))
    with pytest.raises(CatalogError, match="nothing to fit"):
        app.fit([])


def test_the_report_says_who_answers_what_and_what_is_not_covered():
    app, topic = desk(max_error=0.05)
    topic.require(served)
    held = [*examples(150, right=1), *examples(40, 0.6, right=0), *examples(10, 0.5, right=0)]
    report = str(app.fit([*MIXED, *examples(7, region="abroad")], calibration=held))
    for line in (
        "topic: 3 options; 1,207 examples, 1,000 to tune, 200 to calibrate",
        "7 are left out",
        "System 1 is right on 75.0%",
        "max_error 0.05 is certified: 75.0% are answered, 0.0% of them wrongly",
        "20.0%  unsure: a person",
        "5.0%  near tie: a person",
        "Proved with 95% confidence, for inputs like the calibration examples",
        "a new class, which this model cannot tell",
    ):
        assert line in report


def test_each_group_has_its_own_promise():
    app = desk(max_error=0.05, per="region")[0]
    fit = app.fit([*examples(1500), *examples(200, right=0.8, region="south")])  # together they would pass
    assert not fit.promised
    assert "region = 'north' is certified" in str(fit) and "region = 'south' cannot be promised" in str(fit)
    assert answer(app, region="north").by == "s1"
    for region in ("south", "west"):
        assert f"the examples support no promise for the group '{region}'" in answer(app, region=region).reasons


def test_a_group_that_only_the_calibration_examples_have_is_reported_as_not_promised():
    fit = desk(max_error=0.05, per="region")[0].fit(MIXED, calibration=[*MIXED, *examples(3, region="west")])
    assert not fit.promised and "region = 'west' cannot be promised" in str(fit)


@pytest.mark.parametrize(
    ("second", "who", "agreeing", "differing"),
    [
        (lambda row: row["topic"], "the slow path", "s2", "s2"),
        (lambda row: row["second"], "the slow path, where it agrees with System 1", "s2", None),
        (lambda row: row["guess"], "a person", None, None),
    ],
    ids=["always right", "errs in its own way", "echoes System 1"],
)
def test_a_slice_goes_to_whoever_can_answer_it_within_the_promise(second, who, agreeing, differing):
    app = desk(max_error=0.05, slow=Slow())[0]
    rows = [*examples(400), *examples(400, 0.6, second_right=0.6)]
    assert re.search(rf"unsure: {who}$", str(app.fit([row | {"second": second(row)} for row in rows])), re.MULTILINE)
    assert [answer(app, sure=0.6, second=said).by for said in ("card", "loan")] == [agreeing, differing]
    assert answer(app).by == "s1"


def test_slices_are_routed_apart():
    app = desk(max_error=0.05, slow=Slow())[0]
    strange = [row | {"second": row["guess"]} for row in examples(200, 0.6, right=0.3, novelty=2.0)]
    report = str(app.fit([*examples(400), *examples(200, 0.5), *strange]))
    assert "near tie: the slow path\n" in report and "unfamiliar: a person" in report
    assert [answer(app, sure=0.5).by, answer(app, sure=0.6, novelty=2.0).by] == ["s2", None]


def test_a_slow_path_that_is_down_during_the_fit_is_reported_and_given_nothing():
    slow = Slow(ConnectionError("refused"))
    app = desk(max_error=0.05, slow=slow)[0]
    report = str(app.fit(MIXED))
    assert "asked about 400 examples: 400 calls" in report and "no answer to 400 of them" in report
    assert (answer(app, sure=0.6).status, len(slow.tasks)) == ("abstain", 400)


def test_the_short_list_of_a_review_is_as_long_as_it_must_be_to_hold_the_answer():
    app = desk(max_error=0.05, audit=1)[0]
    app.fit(MIXED)
    assert [review(app, sure=sure)["shortlist"] for sure in (0.99, 0.6)] == [["card"], ["card", "loan"]]


def test_a_saved_fit_serves_another_app_of_the_same_declaration(tmp_path):
    first = desk(tmp_path / "desk.model", max_error=0.05)[0]
    assert "run `vouchline fit`" in answer(first).reasons[-1]
    assert [first.fit(MIXED).save()] == list(tmp_path.iterdir()) == [tmp_path / "desk.model"]
    assert answer(desk(tmp_path / "desk.model", max_error=0.05)[0]) == answer(first) != answer(desk(max_error=0.05)[0])


def test_the_seed_settles_the_bytes():
    made = [desk(max_error=0.05, slow=Slow())[0].fit(MIXED[400:800], seed=seed).artifact for seed in (1, 1, 2)]
    assert made[0] == made[1] != made[2]


def test_a_decision_of_an_earlier_fit_still_replays():
    app = desk(max_error=0.05)[0]
    app.fit(MIXED)
    earlier = app.decide({})
    app.fit(examples(9))
    finding = app.replay(earlier.trace)
    assert (earlier["topic"].by, answer(app).by, finding.status, finding.ok) == ("s1", None, "model changed", True)


def test_a_damaged_model_file_is_named(tmp_path):
    (tmp_path / "desk.model").write_bytes(desk(max_error=0.05)[0].fit(MIXED).artifact[:-40])
    with pytest.raises(VouchlineError, match=r"cannot use .*desk.model: it is damaged"):
        desk(tmp_path / "desk.model", max_error=0.05)[0].decide({})


def resting(file, factor=2, barred="fraud", check=True, otherwise=None, **options):
    reads = ["guess", "sure", "novelty", "second", "scaled"]
    app, topic = desk(file, **{"max_error": 0.05, "slow": Slow(), "reads": reads} | options)

    @app.fact
    def scaled(sure: float) -> float:
        return factor * sure

    @app.fact
    def forbidden() -> str:
        return barred

    def allowed(topic: str, forbidden: str) -> bool:
        return topic != forbidden

    if check:
        topic.require(allowed, otherwise=otherwise)
    return app


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return resting(tmp_path_factory.mktemp("fit") / "desk.model").fit(examples(400)).save()


@pytest.mark.parametrize(
    "change",
    [
        {"max_error": 0.1},
        {"max_error": None, "max_risk": 0.05},
        {"per": "region"},
        {"type": Literal["card", "loan", "fraud", "other"]},
        {"reads": ["guess", "sure", "novelty", "second"]},
        {"factor": 3},
        {"using": Quick("quick:2")},
        {"slow": None},
        {"rounds": 3},
        {"about": "What is it about?"},
        {"meanings": {"card": "a bank card"}},
        {"check": False},
        {"barred": "loan"},
        {"otherwise": "loan"},
    ],
    ids=lambda change: "-".join(change),
)
def test_a_fit_is_void_once_what_it_rests_on_changes(saved, change):
    given = answer(resting(saved, **change))
    assert given.status == "abstain" and given.reasons[-1].endswith("run `vouchline fit`")


@pytest.mark.parametrize("change", [{}, {"audit": 0.5}, {"caution": 8}, {"type": Literal["loan", "fraud", "card"]}])
def test_a_fit_outlasts_changes_that_it_does_not_rest_on(saved, change):
    assert answer(resting(saved, **change)).by == "s1"


def test_mistakes_that_a_check_of_the_answer_catches_do_not_count_against_the_promise():
    rows = [*examples(400, right=1), *[{"guess": "fraud", "topic": "card"}] * 200]
    checked, topic = desk(max_error=0.05)
    topic.require(not_fraud)
    assert (checked.fit(rows).promised, desk(max_error=0.05)[0].fit(rows).promised) == (True, False)


class Erring(Quick):
    """Wrong on the rows whose `second` is a number below `below`."""

    def __init__(self, below):
        super().__init__(f"erring:{below}")
        self.below = below

    def train(self, task, rows, answers):
        return {"below": len(rows) - 100}

    def restore(self, task, state):
        return Erring(state["below"])

    def propose(self, task, rows):
        wrong = [row | {"guess": "fraud"} if 0 <= int(row["second"]) < self.below else row for row in rows]
        return super().propose(task, wrong)


def cards(numbers):
    return [{"second": str(number), "topic": "card"} for number in numbers]


def erring_on(count, file, **promise):
    """A fit that is wrong on `count` of the 200 rows of its holdout."""
    app = desk(file, using=Erring(0), **promise)[0]
    return app.fit(cards(range(-100 - count, 0)), calibration=cards(range(-900, -800)), holdout=cards(range(200)))


@pytest.mark.parametrize(("lost", "passes"), [(0, True), (4, True), (5, False)])
def test_the_held_out_gate_is_a_sign_test(tmp_path, lost, passes):
    erring_on(0, tmp_path / "m").save()
    fit = erring_on(lost, tmp_path / "m")  # 2**-4 is over 5%, and 2**-5 under
    line = f"topic, held-out gate: right on {1 - lost / 200:.1%} of 200 rows, against 100.0%"
    assert (fit.lines[-1], fit.refused) == ((f"Passed: {line}", []) if passes else (f"FAILED: {line}", [line]))


@pytest.mark.parametrize(("wrong", "passes"), [(15, True), (16, False)])
def test_the_calibration_gate_is_a_binomial_test(tmp_path, wrong, passes):
    tail = sum(comb(200, k) * 0.05**k * 0.95 ** (200 - k) for k in range(wrong, 201))
    fit = erring_on(wrong, tmp_path / "m", max_error=0.05)
    assert (tail >= 0.05) == passes == (not fit.refused)
    assert f"{wrong} wrong of the 200 held-out rows" in fit.lines[-1]


def test_a_fit_that_failed_a_gate_replaces_the_model_only_by_force(tmp_path):
    good = erring_on(0, tmp_path / "m").save().read_bytes()
    worse = erring_on(50, tmp_path / "m")
    with pytest.raises(VouchlineError, match=r"may not replace .* held-out gate"):
        worse.save()
    assert refusals(worse.save(tmp_path / "aside").read_bytes(), replacing=True) == worse.refused
    assert (tmp_path / "m").read_bytes() == good
    assert refusals(forced := worse.save(force=True).read_bytes(), replacing=True) == [] and forced != good


def test_the_model_file_of_an_earlier_release_is_not_refused():
    assert refusals((Path(__file__).parents[2] / "fixtures/format-1/stored.model").read_bytes(), replacing=True) == []
