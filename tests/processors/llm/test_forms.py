"""An LLM fills in a form, or lists labels, in one call."""

import json
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, HttpUrl, model_validator

from tests.forms import Tag, Ticket, Triage, Words, filled, tickets, truth
from tests.llm_server import LLMServer, in_turn, says
from vouchline import App
from vouchline.deciders import LLM, Agreement, Cascade, Head, Vote

FORM = {"team": "cards", "urgent": True, "tags": ["refund", "legal"]}
EVENT = {"id": "a", "text": "card now refund legal"}


class Currency(Enum):
    EUR = "EUR"
    USD = "USD"


class Line(BaseModel):
    item: str
    total: Decimal = Field(gt=0)


class Invoice(BaseModel):
    total: Decimal = Field(alias="grandTotal")
    currency: Currency = Field(Currency.EUR, description="As printed")
    due: date | None
    lines: list[Line]

    @model_validator(mode="after")
    def adds_up(self):
        if sum(line.total for line in self.lines) != self.total:
            raise ValueError("the lines do not add up to the total")
        return self


def invoice(total, item="Tee", due="2026-03-01"):
    return {"grandTotal": total, "currency": "EUR", "due": due, "lines": [{"item": item, "total": 5}]}


def asking(kind, using, **terms):
    app = App("desk", Ticket)
    app.question("form", kind).learn(["text"], using=using, audit=0, **(terms or {"min_confidence": 0}))
    return app


def test_one_request_has_the_descriptions_and_answers_every_field():
    reply = filled(
        FORM | {"tags": ["legal", "refund"]},
        team={'"cards"': 0.72, '"loans"': 0.08, "Well": 0.2},
        tags={'["legal", "refund"]': 0.5, '["legal","refund"]': 0.3, "[]": 0.2},
    )
    with LLMServer(lambda _: reply) as server:
        app = App("desk", Ticket)
        app.questions(Triage).learn(["text"], using=LLM("any", url=server.url), min_confidence=0.7)
        decision = app.decide(EVENT)
    (request,) = server.requests
    assert '"urgent": Whether it cannot wait a day' in request.prompt
    assert {name: answer.value for name, answer in decision.answers.items()} == FORM | {"triage": Triage(**FORM)}
    assert decision["triage"].confidence == pytest.approx(0.72 / 0.8 * (0.5 + 0.3))
    assert app.replay(decision.trace).status == "ok"


def test_a_near_tie_in_one_field_holds_back_the_whole_form():
    with LLMServer(lambda _: filled(FORM, urgent={"true": 0.51, "false": 0.49})) as server:
        for using in (llm := LLM("any", url=server.url), Cascade(llm)):
            assert "near tie" in asking(Triage, using).decide(EVENT)["form"].reasons[-1]


def test_it_is_asked_again_with_all_the_validation_errors():
    bad = invoice(5, due="soon") | {"currency": "GBP"}
    with LLMServer(in_turn(filled(bad), filled(invoice(6)), filled(invoice(5, "Tée")))) as server:
        app = asking(Invoice, LLM("any", url=server.url), min_confidence=0.9, rounds=3)
        form = app.decide(EVENT)["form"]
    assert form.value == Invoice(**invoice(5, "Tée"))
    first, second = server.requests[-1].feedback
    assert first["answer"] == bad
    assert "currency: Input should be 'EUR' or 'USD'; due: Input should be a valid date" in first["detail"]
    assert "the lines do not add up to the total" in second["detail"]


def test_the_schema_is_one_that_a_strict_server_takes():
    with LLMServer(lambda _: filled(invoice(5))) as server:
        asking(Invoice, LLM("any", url=server.url)).decide(EVENT)
    schema = server.requests[0].body["response_format"]["json_schema"]["schema"]["properties"]["answer"]
    assert (schema["required"], schema["additionalProperties"]) == (["grandTotal", "currency", "due", "lines"], False)
    assert schema["properties"]["currency"] == {"$ref": "#/$defs/Currency"}


@pytest.mark.parametrize(("by_key", "status"), [(True, "ok"), (False, "abstain")])
def test_samples_agree_on_objects_by_a_key(by_key, status):
    with LLMServer(in_turn(*(filled(invoice(5, item)) for item in ("Tee", "Tea", "T")))) as server:
        key = {"key": lambda one: [one.total, one.due.year]} if by_key else {}
        form = asking(Invoice, Agreement(LLM("any", url=server.url, temperature=1), **key)).decide(EVENT)["form"]
    assert form.status == status
    if by_key:
        assert (form.value.lines[0].item, len(server.requests)) == ("Tee", 2)


@pytest.mark.parametrize(("agree", "confidence"), [(None, 2 / 3), ("majority", 1), ("all", 0)])
def test_models_vote_on_whole_forms(agree, confidence):
    replies = {"a": filled(FORM), "b": filled(FORM | {"urgent": False}), "c": filled(FORM)}
    with LLMServer(lambda request: replies[request.body["model"]]) as server:
        form = asking(Triage, Vote(*(LLM(name, url=server.url) for name in replies), agree=agree)).decide(EVENT)["form"]
    assert (form.value, form.confidence) == (
        Triage(**FORM) if confidence else None,
        pytest.approx(confidence, abs=1e-4),
    )


def test_it_lists_labels():
    reply = says('{"answer": ["legal", "refund"]}', ['{"answer": ["legal"', {", ": 0.8, "]": 0.2}, '"refund"]}'])
    with LLMServer(lambda _: reply) as server:
        app = asking(list[Tag], LLM("any", url=server.url), min_confidence=0.7, meanings={"legal": "names a lawyer"})
        tags = app.decide(EVENT)["form"]
    assert (tags.value, tags.confidence) == (["refund", "legal"], 0.8)
    assert '"legal": names a lawyer' in server.requests[0].prompt


def test_the_promise_counts_a_form_as_wrong_if_any_field_is():
    def script(request):
        """Each field is wrong in one case of seven, which alone would keep the promise."""
        form, word = truth(request.text), request.text.split()[-1]
        wrong = {"w0": {"urgent": not form["urgent"]}, "w1": {"team": {"cards": "loans"}.get(form["team"], "cards")}}
        return says(json.dumps({"answer": form | wrong.get(word, {})}))

    with LLMServer(script) as server:
        fit = asking(Triage, LLM("any", url=server.url), max_error=0.25).fit(tickets(140))
    assert not fit.promised
    assert "tags 100.0%" in str(fit)


def test_a_local_member_of_a_remote_ensemble_learns_field_by_field():
    with LLMServer(lambda request: filled(truth(request.text))) as server:
        app = asking(Triage, Cascade(Head(Words()), LLM("any", url=server.url), sure=0.5))
        app.fit(tickets(200))
        asked = len(server.requests)
        assert app.decide(EVENT)["form"].value == Triage(**FORM)
    assert len(server.requests) == asked


def test_no_nested_part_of_the_schema_has_what_a_strict_server_refuses():
    class Card(BaseModel):
        kind: Literal["card"]
        default: set[Tag] | None = None

    class Loan(BaseModel):
        kind: Literal["loan"]
        sums: list[Decimal]

    class Claim(BaseModel):
        about: Card | Loan = Field(discriminator="kind")
        link: HttpUrl
        due: date

    with LLMServer(lambda _: says("{}")) as server:
        asking(Claim, LLM("any", url=server.url)).decide(EVENT)
    schema = server.requests[0].body["response_format"]["json_schema"]["schema"]
    text = json.dumps(schema)
    assert not [one for one in ("oneOf", "discriminator", "uniqueItems", "(?!", '"uri"', "minLength") if one in text]
    assert '"format": "date"' in text and schema["$defs"]["Card"]["required"] == ["kind", "default"]
