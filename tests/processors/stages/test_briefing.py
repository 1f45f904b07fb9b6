"""What a review tells a reviewer."""

import re
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.processors.engine.harness import Harness
from tests.processors.learning.scripted import Quick, Slow, desk, examples, not_fraud, review
from tests.themed_app import fitted, message
from vouchline import Abstain, App, Refuse
from vouchline.deciders import Agreement, Proposal, Vote
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.cases import reasons
from vouchline.processors.cases.briefs import CAUSES, brief_of, cause_of
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.engine import case_codec
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.engine.reviews import open_questions
from vouchline.schemas.events import to_json

Outcome = Literal["approve", "decline"]


class Loan(BaseModel):
    id: str = "a"
    iban: str = "DE4450010517"
    down: list[str] = []
    says: str = "approve"
    adult: bool = True


def loans():
    app = App("loans", Loan, sensitive=["iban"])

    @app.fact
    def credit_score(down: list[str], iban: str) -> int:
        if "score" in down:
            raise ConnectionError(f"no route for {iban}")
        return 700

    @app.fact
    def income(down: list[str]) -> int:
        return 1 // ("income" not in down)

    @app.fact
    def is_sound(credit_score: int, income: int) -> bool:
        return credit_score > 600

    outcome = app.question("outcome", Outcome)

    @outcome.require
    def is_adult(adult: bool) -> bool:
        return adult

    @outcome.require
    def is_known(says: str, iban: str) -> bool:
        if says == "refuse":
            raise Refuse(f"we have never paid {iban}")
        return True

    @outcome.rule
    def lend(is_sound: bool, says: str):
        if says == "abstain":
            raise Abstain("a new kind of customer")
        return {"approve": "approve", "none": None, "odd": "maybe"}[says]

    return app, outcome


def shown_for(app, **event):
    return Harness(app).send({"id": "a", **event}).reviews[-1].review["questions"]["outcome"]


@pytest.mark.parametrize(
    ("event", "cause", "summary", "missing"),
    [
        (
            {"down": ["score"]},
            "missing_fact",
            'The fact "credit score" is missing: getting it failed.',
            ["credit_score"],
        ),
        (
            {"down": ["score", "income"]},
            "missing_fact",
            'The facts "credit score" and "income" are missing.',
            ["credit_score", "income"],
        ),
        ({"adult": False}, "failed_check", 'The check "is adult" failed.', None),
        ({"says": "refuse"}, "failed_check", 'The check "is known" failed: we have never paid ***.', None),
        ({"says": "abstain"}, "no_rule", "The rules leave this to a person: a new kind of customer.", None),
        ({"says": "none"}, "no_rule", "The rules give no answer for this case.", None),
        ({"says": "odd"}, "error", "The answer that was worked out is not one that this question takes.", None),
        ({"says": "The check"}, "error", 'The step "lend" ran into an error.', None),
    ],
)
def test_a_review_says_why_in_plain_words_and_names_the_fact_at_the_root(event, cause, summary, missing):
    shown = shown_for(loans()[0], **event)
    assert (shown["cause"], shown["summary"], shown.get("missing")) == (cause, summary, missing)


def test_a_check_that_failed_is_named_beside_the_fact_that_another_lacks():
    app, outcome = loans()

    @outcome.require(otherwise="decline")
    def can_pay(income: int) -> bool:
        return income > 0

    shown = shown_for(app, adult=False, down=["income"])
    assert shown["summary"] == 'The fact "income" is missing: getting it failed. The check "is adult" failed.'


def test_a_fact_that_a_fallback_gave_is_not_missing():
    app, _ = loans()

    @app.fallback("income")
    def usual_income() -> int:
        return 5

    assert shown_for(app, down=["score", "income"])["missing"] == ["credit_score"]


def test_a_fact_that_abstains_gives_its_authors_words_and_one_that_is_extracted_none_of_the_figures():
    app = App("loans", Loan, sensitive=["iban"])
    app.extract("total", int, of="says", using=r"Total (\d+)")

    @app.fact
    def rating(iban: str) -> int:
        raise Abstain(f"the bureau does not know {iban}")

    app.question("outcome", Outcome).rule(lambda rating: "approve")
    app.question("is_large", bool).rule(lambda total: total > 5)
    shown = Harness(app).send({"id": "a"}).reviews[-1].review["questions"]
    assert [one["summary"] for one in shown.values()] == [
        'The fact "rating" is missing: the bureau does not know ***.',
        'The fact "total" is missing: it could not be read from the text.',
    ]


def test_a_decision_table_says_whether_no_row_or_too_many_match(tmp_path):
    (tmp_path / "rows.csv").write_text("adult,outcome\ntrue,approve\ntrue,decline\n")
    app = App("loans", Loan)
    app.question("outcome", Outcome).decision_table(tmp_path / "rows.csv")
    assert shown_for(app, adult=False)["summary"] == "No row of the decision table covers this case."
    assert shown_for(app)["cause"] == "conflict"


def test_a_limit_gives_its_authors_words():
    app, outcome = loans()
    outcome.limit("approve", to=0, because="the month's funds are lent")
    shown = shown_for(app)
    assert shown["summary"] == "The limit on this answer is reached: the month's funds are lent."
    assert (shown["cause"], shown["reasons"][0]) == ("limit", "the month's funds are lent")


def test_a_default_that_cannot_be_given_leaves_the_first_cause():
    app, outcome = loans()
    outcome.review(within=timedelta(minutes=1), otherwise="approve")
    harness = Harness(app)
    harness.send({"id": "a", "adult": False})
    shown = harness.wait(61).reviews[-1].review["questions"]["outcome"]
    assert (shown["overdue"], shown["summary"]) == (True, 'The check "is adult" failed.')


@pytest.mark.parametrize("stop", [3, 4])
def test_a_case_that_goes_on_in_another_process_is_told_the_same(stop):
    app, _ = loans()
    app.question("pay", bool).rule(lambda outcome: outcome == "approve")  # so that a case is packed with answers too
    pipeline, context = compiled(app).pipeline, runtime(app).driver.context
    case = pipeline.open(pipeline.reader.read(to_json({"id": "a", "down": ["score"]}), "c", 0), "c")
    pipeline.run([case], STAGES[:stop], context)
    case, _ = case_codec.unpack(pipeline, case_codec.pack(pipeline, case))
    pipeline.run([case], STAGES[stop:], context)
    assert open_questions(case)["outcome"]["summary"] == shown_for(app, down=["score"])["summary"]


def offered(shown):
    return shown["cause"], [(one["by"], one["value"]) for one in shown["candidates"]]


def test_a_near_tie_offers_both_sides_and_a_clear_lead_only_one():
    app, _ = desk()
    assert offered(review(app, sure=0.51)) == ("near_tie", [("s1", "card"), ("s1", "loan")])
    assert [one["confidence"] for one in review(app, sure=0.51)["candidates"]] == [0.51, 0.49]
    assert offered(review(app, sure=0.7)) == ("unsure", [("s1", "card")])
    assert offered(review(app, sure=0.7, novelty=3)) == ("unfamiliar", [("s1", "card")])


def test_a_new_subject_is_unfamiliar_though_two_classes_tie_and_a_raw_score_is_not_shown_as_a_chance():
    harness = Harness(fitted())
    (written,) = harness.send(message(20, 8)).reviews
    shown = written.review["questions"]["team"]
    assert (shown["cause"], shown["reasons"][1]) == ("unfamiliar", "the best two options are a near tie")
    assert [one["confidence"] is None for one in shown["candidates"]] == [False, True]


class Says:
    def __init__(self, *values):
        self.fingerprint, self._values = f"says:{values}", list(values)

    def propose(self, task, rows):
        self._values.append(self._values.pop(0))
        return [Proposal(self._values[-1], 0.9) for _ in rows]


def test_models_or_samples_that_disagree_offer_each_answer():
    app, _ = desk(using=Vote(Says("card"), Says("fraud"), agree="all"))
    assert offered(review(app)) == ("disagreement", [("s1", "card"), ("s1", "fraud")])
    app, _ = desk(slow=Agreement(Says("loan", "fraud", "card"), samples=3), rounds=1)
    assert offered(review(app, sure=0.7)) == ("disagreement", [("s1", "card"), ("s2", "loan"), ("s2", "fraud")])


def test_a_model_that_is_refused_unfitted_or_down_and_an_audit_each_have_their_cause():
    app, topic = desk()
    topic.require(not_fraud)
    assert review(app, guess="fraud")["summary"] == 'The check "not fraud" failed.'
    app, topic = desk(slow=Slow("fraud"))
    topic.require(not_fraud)
    assert review(app, sure=0.7)["cause"] == "unsure"
    assert review(desk(max_error=0.05)[0])["cause"] == "no_model"
    assert review(desk(using=Slow(OSError("down")))[0])["summary"] == "The model could not be reached."
    assert review(desk(using=Quick(), audit=1)[0])["cause"] == "audit"
    app, _ = desk(max_error=0.05)
    app.fit(examples(300) + examples(100, sure=0.6))
    assert review(app, sure=0.6)["summary"] == "The model is not sure enough to answer this alone."


OF_ANSWERS = {
    *("RuleReadsNothing", "CandidatePassed", "ModelProposed", "RowMatched", "ChangedForConstraints", "DefaultGiven"),
    *("RiskWithinPromise", "RiskWithinTerms", "InheritsRisk", "RestsOnDefault"),
}


def test_every_reason_for_asking_a_person_has_a_summary_with_no_figures_or_private_words():
    samples = {str: "name", float: 0.25, int: 3, bool: True, Failure: Failure(FailureKind.RAISED, "KeyError", "7")}
    for name, kind in vars(reasons).items():
        if isinstance(kind, type) and reasons.Reason in kind.__bases__ and name not in OF_ANSWERS:
            brief = brief_of(kind(*(samples.get(hint, "name") for hint in kind.__annotations__.values())))
            assert brief.cause in CAUSES, name
            assert not re.search(r"\d|\b(gate|risk|System|slow path|calibrat|promise|cut|abstain)", brief.summary)


def test_a_review_of_an_earlier_version_has_a_cause_too():
    assert [cause_of({"reasons": [], "audit": audit}) for audit in (None, 0.05)] == ["other", "audit"]
