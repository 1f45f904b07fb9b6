import pytest

from tests.processors.audit.tampering import edit
from tests.processors.learning.scripted import Absent, Quick, Slow, answer, desk, examples, review
from vouchline.deciders import Objection, Proposal, Spent

ROWS = [*examples(400, novelty=0.01), *examples(200, 0.6, novelty=0.01)]
NOT_FITTED = "it has not been fitted; run `vouchline fit`"


def fitted(**options):
    app = desk(**{} if "max_risk" in options else {"max_error": 0.05}, **options)[0]
    assert app.fit(ROWS).promised
    return app


@pytest.mark.parametrize(("sure", "value", "by"), [(0.8, "card", "s1"), (0.79, None, None)])
def test_with_no_promise_a_proposal_stands_on_its_confidence(sure, value, by):
    given = answer(desk()[0], sure=sure)
    assert (given.value, given.by, given.promise) == (value, by, None)


@pytest.mark.parametrize(("sure", "tied"), [(0.52, True), (0.53, False)])
def test_a_near_tie_abstains_whatever_confidence_is_asked(sure, tied):
    given = answer(desk(min_confidence=0)[0], sure=sure)
    assert (given.status == "abstain", "near tie" in given.reasons[-1]) == (tied, tied)


@pytest.mark.parametrize(
    ("propose", "reason"),
    [
        (lambda task, rows: 1 / 0, "it raised ZeroDivisionError"),
        (lambda task, rows: [], "it raised ValueError"),
        (lambda task, rows: [Proposal("cards", 1)], "'cards' is not an option"),
        (lambda task, rows: [Proposal("card", float("nan"))], "out of range"),
        (lambda task, rows: [Proposal("card")], "its confidence is unknown"),
        (lambda task, rows: [Proposal(failure=Objection("declined", "no idea"))], "no idea"),
        (lambda task, rows: [Proposal(failure="no idea")], "it raised AttributeError"),
        (lambda task, rows: [Proposal("card", 1, {object(): 1})], "has no JSON form"),
        (lambda task, rows: [Proposal("card", 1, spent=Spent(cost=float("nan")))], "it raised ValueError"),
    ],
)
def test_a_fault_of_the_model_is_an_abstention_with_its_reason(propose, reason):
    decider = Quick()
    decider.propose = propose
    given = answer(desk(using=decider)[0])
    assert given.status == "abstain" and reason in given.reasons[-1]


@pytest.mark.parametrize(
    ("detail", "further"),
    [
        (NOT_FITTED, []),
        (f"its inner model declined: {NOT_FITTED}", []),
        ("no idea", [NOT_FITTED]),
    ],
)
def test_the_lack_of_a_fit_is_said_once_even_if_the_model_says_it_among_other_words(detail, further):
    decider = Quick()
    decider.propose = lambda task, rows: [Proposal(failure=Objection("declined", detail))]
    given = answer(desk(max_error=0.05, using=decider)[0])
    assert given.reasons == [f"quick gave no answer (declined): {detail}", *further]


def test_a_row_that_breaks_the_model_costs_no_other_row_its_answer():
    class Touchy(Quick):
        def propose(self, task, rows):
            assert all(row["second"] != "poison" for row in rows)
            return super().propose(task, rows)

    fit = desk(max_error=0.05, using=Touchy())[0].fit([*ROWS, {"second": "poison", "topic": "card"}])
    assert fit.promised and "It gave no answer to 1 examples" in str(fit)


@pytest.mark.parametrize(
    ("options", "proved", "measured"),
    [
        ({}, "predicted risk", "true error"),
        ({"adapt": False}, "true error, on inputs like the calibration set", None),
        ({"max_risk": 0.02}, "true error, on inputs like the calibration set", "true error, after a shift"),
    ],
)
def test_an_answer_says_what_is_proved_of_it_and_what_is_measured(options, proved, measured):
    promise = answer(fitted(**options)).promise
    assert (promise["proved"], promise["measured"]) == (proved, measured)
    assert promise["risk"] == pytest.approx(0.01, abs=0.001)


def test_an_option_that_a_label_adds_ends_the_proof_even_for_a_model_that_cannot_be_taught():
    app = fitted(max_risk=0.02, type=str)
    app.teach(app.decide({}), "topic", "crypto")
    assert answer(app).promise["proved"] == "predicted risk"


def test_a_case_over_the_calibrated_limit_is_held_back_however_much_the_gate_has_saved():
    app = fitted()
    assert {answer(app).by for _ in range(50)} == {"s1"}
    assert "over the calibrated limit" in answer(app, sure=0.6).reasons[-1]


@pytest.mark.parametrize(("adapt", "during"), [(True, None), (False, "s1")])
def test_a_doubtful_case_is_held_back_while_unfamiliar_inputs_abound(adapt, during):
    app, heard = fitted(adapt=adapt), []
    for novelties in ([0.01] * 30, [50, 0.01] * 15, [0.01] * 300):
        for novelty in novelties:
            app.decide({"novelty": novelty})
        heard.append(answer(app, novelty=0.5).by)
    assert heard == ["s1", during, "s1"]


def test_each_group_has_its_own_gate():
    app = desk(max_error=0.05, per="region")[0]
    app.fit([*ROWS, *(row | {"region": "south"} for row in ROWS)])
    for _ in range(20):
        app.decide({"novelty": 0.01, "region": "north"})
        app.decide({"novelty": 50, "region": "south"})
    assert [answer(app, novelty=0.5, region=region).by for region in ("north", "south")] == ["s1", None]


def test_the_slow_path_is_not_paid_for_a_case_that_the_gate_would_refuse_anyway():
    slow = Slow()
    app = desk(max_error=0.05, slow=slow)[0]
    assert "unfamiliar: the slow path" in str(app.fit([*ROWS, *examples(200, 0.6, novelty=1.1)]))
    slow.tasks.clear()
    assert (answer(app, sure=0.6, novelty=50).status, slow.tasks) == ("abstain", [])


def test_a_share_of_the_answers_is_audited_by_a_draw_on_the_id_that_each_fit_keys_anew():
    def audited(app):
        return {n for n in range(600) if review(app, id=str(n))}

    app = fitted(audit=0.2)
    first = audited(app)
    assert 90 <= len(first) <= 150 and audited(app) == first  # three deviations either side of 120
    shown = review(app, id=str(min(first)))
    assert (shown["audit"], answer(app, id=str(min(first))).status) == (0.2, "ok")
    app.fit(ROWS, seed=1)
    assert len(audited(app) & first) < len(first) / 2


def test_a_case_that_is_held_back_is_no_audit():
    assert review(fitted(audit=1), sure=0.6)["audit"] is None


def test_a_person_gets_both_candidates_the_reasons_and_a_short_list():
    app = desk(max_error=0.05, slow=Slow())[0]
    app.fit([*examples(400), *examples(400, 0.6, second_right=0.6)])
    shown = review(app, sure=0.6, second="fraud")
    assert shown["candidates"] == [
        {"by": "s1", "value": "card", "confidence": 0.6},
        {"by": "s2", "value": "fraud", "confidence": 0.95},
    ]
    assert shown["shortlist"] == ["card", "loan"] and "only where it agrees" in shown["reasons"][-1]


def test_replay_needs_neither_the_models_nor_the_fit_nor_the_cases_before():
    app, auditor = fitted(slow=Slow()), desk(max_error=0.05, using=Absent(), slow=Absent())[0]
    decisions = [app.decide(event) for event in ({}, {"sure": 0.6}, {"novelty": 50}, {"sure": 0.6, "second": "?"})]
    assert [decision["topic"].by for decision in decisions] == ["s1", "s2", None, None]
    assert [auditor.replay(decision.trace).status for decision in reversed(decisions)] == ["ok"] * 4


@pytest.mark.parametrize("rehash", [False, True])
@pytest.mark.parametrize(
    ("sure", "stage", "old", "new"),
    [
        (0.99, "decision", b'"card"', b'"loan"'),
        (0.99, "decision", b'"risk":0.01', b'"risk":0.02'),
        (0.99, "decision", b'"models"', b'"others"'),
        (0.99, "dispatch", b'"state":[0.04', b'"state":[0.004'),
        (0.99, "dispatch", b'"state":[', b'"state":[1,'),
        (0.6, "referral", b'"grant"', b'"gift"'),
        (0.6, "repair", b'"card"', b'"loan"'),
        (0.6, "repair", b'"card"', b'"cards"'),
        (0.6, "dispatch", b'"s2"', b'"s1"'),
    ],
)
def test_replay_catches_an_altered_proposal_or_gate_state(model, sure, stage, old, new, rehash):
    app = desk(model, max_error=0.05, slow=Slow())[0]
    trace = app.decide({"sure": sure, "novelty": 0.01}).trace
    assert app.replay(edit(trace, stage, old, new, rehash)).status == "altered"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return desk(max_error=0.05, slow=Slow())[0].fit(ROWS).save(tmp_path_factory.mktemp("fit") / "desk.model")
