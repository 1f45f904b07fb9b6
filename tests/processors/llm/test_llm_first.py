"""`using=LLM(...)`: a remote model as a question's only model."""

from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.llm_server import LLMServer, answer, error, in_turn
from tests.processors.changes.test_diff import flips
from vouchline import App, Budget, CatalogError, VouchlineError
from vouchline.deciders import LLM, Agreement, Cascade
from vouchline.processors.app.app import runtime


class Message(BaseModel):
    id: str
    text: str
    card: str = ""


def inbox(using, sensitive=(), **terms):
    app = App("inbox", Message, sensitive=sensitive)
    team = app.question("team", Literal["cards", "loans"]).learn(["text"], using=using, audit=0, **terms)
    return app, team


def ask(app, text="my card", **more):
    return app.decide({"id": "a", "text": text, **more})


def examples(count):
    """Every fourth is hard."""
    teams = ["cards", "loans", "loans"]
    return [{"text": f"{'easy' if n % 4 else 'hard'} {teams[n % 3]} {n}", "team": teams[n % 3]} for n in range(count)]


def guesses_hard_ones(request):
    difficulty, team, _ = request.text.split()
    return answer("cards", 0.7, {"loans": 0.3}) if difficulty == "hard" else answer(team, 0.999)


def test_it_answers_with_no_fit_and_the_reasons_speak_of_it_alone():
    with LLMServer(lambda _: answer("cards", 0.95, {"loans": 0.05})) as server:
        app, _ = inbox(LLM("any", url=server.url), min_confidence=0.9)
        decision = ask(app)
    team = decision["team"]
    assert (team.value, team.status, team.by, team.confidence) == ("cards", "ok", "s2", 0.95)
    assert team.reasons == ["""llm proposes 'cards': {"answer": "cards"}"""]
    assert app.replay(decision.trace).status == "ok"  # the server is gone
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (answer("cards", 0.6, {"loans": 0.4}), "its confidence is 0.6, and 0.9 is required"),
        (answer("cards", 0.51, {"loans": 0.49}), "near tie"),
        (answer("cards"), "use Agreement, a promise, or min_confidence=0"),
        (error(401), "the slow path failed (unavailable)"),
    ],
)
def test_what_it_cannot_answer_goes_to_a_person(reply, reason):
    with LLMServer(lambda _: reply) as server:
        team = ask(inbox(LLM("any", url=server.url), min_confidence=0.9)[0])["team"]
    assert team.status == "abstain"
    assert reason in team.reasons[-1]
    assert "fit" not in str(team.reasons)


def test_a_confidence_is_not_asked_of_a_model_that_gives_none():
    with pytest.raises(CatalogError, match="use Agreement"):
        inbox(LLM("any", logprobs=False), min_confidence=0.9)
    with LLMServer(lambda _: answer("cards")) as server:
        sampled = Agreement(LLM("any", url=server.url, logprobs=False, temperature=1))
        assert ask(inbox(sampled, min_confidence=0.9)[0])["team"].value == "cards"


def test_it_is_masked_checked_asked_again_and_held_to_its_budget():
    with LLMServer(in_turn(answer("loans", 0.99), answer("cards", 0.99))) as server:
        budget = Budget(calls=2, per=timedelta(days=10_000))
        app, team = inbox(LLM("any", url=server.url), ["card"], min_confidence=0.9, budget=budget)

        @team.require
        def no_loans(team: str) -> bool:
            return team != "loans"

        assert ask(app, "lost 4111222233334444", card="4111222233334444")["team"].value == "cards"
        spent = app.decide({"id": "b", "text": "again"})["team"]
    assert spent.reasons == ["the slow path has spent its budget for this period"]
    assert [request.text for request in server.requests] == ["lost ***"] * 2
    assert server.requests[1].feedback[0]["objection"] == "failed check"


@pytest.mark.parametrize(("chance", "least", "asked"), [(0.95, 0.9, ["a"]), (0.7, 0.9, ["a", "b"]), (None, 0, ["a"])])
def test_a_second_model_gets_what_the_first_is_unsure_of(chance, least, asked):
    replies = {"a": answer("cards", chance, chance and {"loans": 1 - chance}), "b": answer("loans", 0.99)}
    with LLMServer(lambda request: replies[request.body["model"]]) as server:
        app, _ = inbox(LLM("a", url=server.url), slow=LLM("b", url=server.url), min_confidence=least)
        assert ask(app)["team"].value == {"a": "cards", "b": "loans"}[asked[-1]]
    assert [request.body["model"] for request in server.requests] == asked


def test_under_a_promise_people_get_its_candidate_until_it_is_calibrated():
    with LLMServer(guesses_hard_ones) as server:
        app, _ = inbox(LLM("any", url=server.url), max_error=0.15)
        waiting = ask(app, "easy loans x")
        assert waiting["team"].status == "abstain"
        assert waiting["team"].reasons == [
            """llm proposes 'loans': {"answer": "loans"}""",
            "the promise is not calibrated yet; run `vouchline fit` on 57 or more labelled cases",
        ]

        # It is wrong on a sixth of all cases, so only its confidence can keep the promise.
        fit = app.fit(examples(120))
        assert fit.promised, fit
        easy, hard = (app.decide({"id": kind, "text": f"{kind} loans x"}) for kind in ("easy", "hard"))
    assert (easy["team"].value, easy["team"].promise["limit"]) == ("loans", 0.15)
    assert hard["team"].status == "abstain"
    assert "is over the calibrated limit" in hard["team"].reasons[-1]
    assert {app.replay(one.trace).status for one in (waiting, easy, hard)} == {"ok"}
    # What the model said before the fit is judged by the fit, and it is not asked again.
    assert [(flip.id, flip.now) for flip in flips(app, waiting, easy, hard)] == [("a", "loans")]


@pytest.mark.parametrize(("errs_on", "promised"), [("never", True), ("hard", False)])
def test_with_no_logprobs_a_promise_holds_for_all_its_answers_or_none(errs_on, promised):
    def script(request):
        difficulty, team, _ = request.text.split()
        return answer({"cards": "loans", "loans": "cards"}[team] if difficulty == errs_on else team)

    with LLMServer(script) as server:
        app, _ = inbox(LLM("any", url=server.url), max_error=0.15)
        assert app.fit(examples(60)).promised is promised
        assert (ask(app, "easy cards x")["team"].status == "ok") is promised


def test_a_fit_stops_when_the_model_is_unavailable():
    with LLMServer(lambda _: error(401)) as server, pytest.raises(VouchlineError, match="is unavailable: HTTP 401"):
        inbox(LLM("any", url=server.url), max_risk=0.15)[0].fit(examples(60))


def test_the_holdout_is_put_to_the_model_itself():
    with LLMServer(guesses_hard_ones) as server:
        app, _ = inbox(LLM("any", url=server.url), max_error=0.15)
        holdout = [{"text": f"easy cards h{n}", "team": "loans"} for n in range(8)]
        fit = app.fit(examples(120), holdout=holdout)
    assert "8 wrong of the 8 held-out rows" in fit.refused[0]


def test_a_diff_knows_the_answer_only_while_the_models_are_the_same():
    with LLMServer(lambda _: answer("cards", 0.7, {"loans": 0.3})) as server:

        def app(second="b", least=0.9):
            return inbox(LLM("a", url=server.url), slow=LLM(second, url=server.url), min_confidence=least)[0]

        decision = ask(app())
    assert flips(app(), decision) == []
    assert [flip.kind for flip in flips(app("c"), decision)] == ["unknown"]


def test_a_diff_knows_a_cascade_by_its_members_and_its_settings():
    with LLMServer(lambda _: answer("cards", 0.95)) as server:

        def app(sure):
            slow = Cascade(LLM("b", url=server.url), LLM("c", url=server.url), sure=sure)
            return inbox(slow, min_confidence=0.9)[0]

        decision = ask(app(0.9))
    assert flips(app(0.9), decision) == []
    assert [flip.kind for flip in flips(app(0.99), decision)] == ["unknown"]


def test_a_case_is_not_answered_by_another_model_than_its_calibration_is_of(monkeypatch):
    with LLMServer(guesses_hard_ones) as server:
        app, _ = inbox(LLM("old", url=server.url), max_error=0.3)
        assert app.fit(examples(48)).promised
        newer, _ = inbox(LLM("new", url=server.url), max_error=0.3)
        # As in a deploy, where the repair role has the new code before the pipeline does.
        monkeypatch.setattr(runtime(app).models.of["team"], "consult", runtime(newer).models.of["team"].consult)
        team = ask(app, "easy cards x")["team"]
    assert team.status == "abstain"
    assert "the model was replaced while the case waited" in team.reasons[-1]
