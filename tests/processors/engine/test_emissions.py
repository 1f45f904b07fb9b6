"""What an app's emits write at a decision and at each revision."""

import json
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.deployment import here
from tests.processors.engine.harness import Harness, assert_all_replay
from vouchline import Abstain, Answer, App, CatalogError, Retry, VouchlineError
from vouchline.processors.app.app import compiled
from vouchline.processors.app.emit_declarations import PUBLIC_TOPICS
from vouchline.processors.catalog.lint import lint
from vouchline.processors.catalog.manifest import changes
from vouchline.processors.engine.inputs import EventInput, LabelInput
from vouchline.streams.kafka.topics import DECLARED, SETTINGS


class Shop(BaseModel):
    name: str
    iban: str


class Payment(BaseModel):
    id: str
    card: str = "4242424242"
    eur: Decimal = Decimal(5)
    note: str = ""
    shop: Shop = Shop(name="Acme", iban="DE001234567")


class Asking(Payment):
    wants: list[str] = []


def payments(**options):
    """A person decides `outcome` from 100 euros on, and `speed` if there is a note."""
    app = App("pay", Payment, **options)

    @app.question("outcome", Literal["approve", "decline"]).rule
    def by_amount(eur: Decimal):
        if eur >= 100:
            raise Abstain("large")
        return "approve" if eur > 0 else "decline"

    @app.question("speed", Literal["slow", "fast"]).rule
    def by_note(note: str):
        if note:
            raise Abstain("noted")
        return "slow"

    return app


def approved(app=None, include=("card", "eur"), **options):
    app = app or payments()
    app.emit("pay.approved", when=lambda outcome: outcome == "approve", include=include, **options)
    return app


def unless_fast(**options):
    """An emit that matches while `speed` is open, so that a ruling can change its record or end the match."""
    app = payments()

    def is_not_fast(speed: Answer) -> bool:
        return speed.value != "fast"

    app.emit("pay.batch", when=is_not_fast, include=["eur", "speed"], **options)
    return app


def values(effects):
    assert not effects.dead_letters
    return [
        one.value and {k: v for k, v in one.value.items() if k not in ("case", "vouchline")}
        for one in effects.emissions
    ]


def state_of(engine):
    return b"".join(value for (value,) in engine.file.query("select value from state"))


def test_a_case_that_matches_is_emitted_with_its_id_case_revision_and_chosen_values():
    app = approved(include=["id", "outcome", "eur", "shop.name"])
    engine = Harness(app)
    effects = engine.send({"id": "p1", "eur": "12.50"})
    ((decision, _, _),), (emission,) = effects.decisions, effects.emissions
    assert (emission.topic, emission.key) == ("pay.approved", b"p1")
    assert emission.value == {
        "id": "p1",
        "case": decision["case"],
        "revision": 0,
        "change": "new",
        "outcome": "approve",
        "eur": "12.50",
        "shop": {"name": "Acme"},
        "vouchline": {"format": 1, "app": "pay", "topic": "pay.approved", "version": app.version}
        | {"at": decision["at"], "head": decision["head"]},
    }
    assert values(engine.send({"id": "p1", "eur": "12.50"})) == values(engine.send({"id": "p2", "eur": 0})) == []
    assert b"Acme" not in state_of(engine)


def test_a_case_is_emitted_at_the_ruling_that_makes_it_match_and_not_again():
    engine = Harness(approved())
    assert values(engine.send({"id": "p1", "eur": "100.10", "note": "?"})) == []
    ruled = engine.label(id="p1", question="outcome", value="approve")
    assert values(ruled) == [{"id": "p1", "revision": 1, "change": "new", "card": "4242424242", "eur": "100.10"}]
    assert values(engine.label(id="p1", question="outcome", value="approve")) == []
    last = engine.label(id="p1", question="speed", value="fast")
    assert len(last.decisions) == 1
    assert values(last) == []
    engine.send({"id": "p2", "card": "5555555555"})
    assert b"5555555555" not in state_of(engine)  # only a case that can be corrected keeps its values
    engine.wait(8 * 86_400)
    assert b"4242424242" not in state_of(engine)


def test_an_open_question_matches_no_condition_and_holds_back_a_record_that_includes_it():
    app = payments()
    app.emit("pay.not-declined", when=lambda outcome: outcome != "decline", include=[])
    app.emit("pay.all")
    engine = Harness(app)
    assert values(engine.send({"id": "p1", "eur": 100, "note": "?"})) == []
    assert [one.topic for one in engine.label(id="p1", question="outcome", value="approve").emissions] == [
        "pay.not-declined"
    ]
    assert values(engine.label(id="p1", question="speed", value="fast")) == [
        {"id": "p1", "revision": 2, "change": "new", "outcome": "approve", "speed": "fast"}
    ]


WAS = {"eur": "5", "speed": None}


@pytest.mark.parametrize(
    ("on_revision", "ruling", "expected"),
    [
        ("notice", "fast", [{"change": "withdrawn", "was": WAS, "now": None}]),
        ("notice", "slow", [{"change": "changed", "was": WAS, "now": {"eur": "5", "speed": "slow"}}]),
        ("replace", "fast", [None]),
        ("replace", "slow", [{"change": "changed", "eur": "5", "speed": "slow"}]),
        ("ignore", "fast", []),
        ("ignore", "slow", []),
    ],
)
def test_a_revision_that_ends_the_match_or_changes_the_values_has_the_chosen_result(on_revision, ruling, expected):
    app = unless_fast(on_revision=on_revision)
    engine = Harness(app)
    (first,) = engine.send({"id": "p1", "note": "?"}).emissions
    ruled = engine.label(id="p1", question="speed", value=ruling)
    assert values(ruled) == [one and {"id": "p1", "revision": 1, **one} for one in expected]
    assert {one.key for one in ruled.emissions} <= {first.key}
    assert first.key == (first.value["case"].encode() if on_revision == "replace" else b"p1")

    with_no_broker = app.emitted(app.rule_on(app.decide({"id": "p1", "note": "?"}), "speed", ruling).trace)
    assert [one.value and one.value["change"] for one in with_no_broker] == [
        "new",
        *(one and one["change"] for one in expected),
    ]


def test_notices_can_go_to_a_topic_of_their_own():
    engine = Harness(unless_fast(notices="pay.reversed"))
    (first,) = engine.send({"id": "p1", "note": "?"}).emissions
    (notice,) = engine.label(id="p1", question="speed", value="fast").emissions
    assert (first.topic, notice.topic, notice.value["vouchline"]["topic"]) == ("pay.batch", "pay.reversed", "pay.batch")
    assert notice.value["vouchline"]["replaces"] == {
        "case": first.value["case"],
        "revision": 0,
        "at": first.value["vouchline"]["at"],
    }


@pytest.mark.parametrize(("key", "expected"), [(None, b"\xff\0k"), ("shop.name", "Café".encode())])
def test_the_key_is_the_events_unless_one_is_named_and_a_notice_keeps_it(key, expected):
    engine = Harness(unless_fast(key=key))
    record = engine.record({"id": "p1", "note": "?", "shop": {"name": "Café", "iban": "x"}})._replace(key=b"\xff\0k")
    emissions = engine.deliver(EventInput(record, 0)).emissions
    emissions += engine.label(id="p1", question="speed", value="fast").emissions
    assert [one.key for one in emissions] == [expected] * 2


def test_a_fact_that_only_an_emit_needs_is_computed_once_traced_and_kept_for_a_ruling():
    app, calls = payments(), []

    @app.fact(recorded=True, timeout=5)
    def rate(card: str) -> Decimal:
        calls.append(card)
        return Decimal("1.10")

    @app.fact
    def usd(eur, rate):  # with no hint, JSON cannot say that it is a Decimal
        return eur * rate

    app.emit("pay.large", when=lambda outcome, usd: usd == Decimal(220), include={"amount": "usd", "fx.rate": "rate"})
    engine = Harness(app)
    ((decision, _, _),) = engine.send({"id": "p1", "eur": 200}).decisions
    assert values(engine.label(id="p1", question="outcome", value="approve")) == [
        {"id": "p1", "revision": 1, "change": "new", "amount": "220.00", "fx": {"rate": "1.10"}}
    ]
    trace = engine.file.trace(decision["case"])
    assert app.replay(trace)
    assert app.emitted(trace)[0].value["amount"] == "220.00"
    assert calls == ["4242424242"]
    assert app.explain(trace).parts["usd"].why == "required by the emit to pay.large"
    assert not [remark for remark in lint(compiled(app).plan) if remark.severe]


def test_a_condition_gets_answers_and_fields_as_the_app_typed_them():
    class Lane(Enum):
        FAST = "fast"

    class Parcel(BaseModel):
        id: str
        sent: date

    app = App("post", Parcel)

    @app.question("lane", Lane).rule
    def unsure(id):
        raise Abstain("ask")

    app.emit("post.fast", when=lambda lane, sent: lane is Lane.FAST and sent == date(2026, 1, 2))
    engine = Harness(app)
    engine.send({"id": "a", "sent": "2026-01-02"})
    assert values(engine.label(id="a", question="lane", value="fast"))[0]["lane"] == "fast"


def with_fee(**options):
    """`outcome` is left to a person, `route` builds on it, and only the emit needs `fee`."""
    app = App("pay", Asking, **options)
    outcome = app.question("outcome", Literal["approve", "decline"])
    outcome.rule(lambda eur: "approve" if eur < 100 else None)
    app.question("route", Literal["bank", "none"]).rule(lambda outcome: "bank" if outcome == "approve" else "none")

    @app.fact
    def fee(eur: Decimal) -> Decimal:
        return eur / 100

    app.emit("pay.bank", when=lambda route: route != "none", include=["outcome", "fee"])
    return app, outcome


@pytest.mark.parametrize("by", ["a ruling", "a timer"])
def test_a_case_is_emitted_once_when_a_further_run_of_the_stages_makes_it_match(by):
    app, outcome = with_fee()
    outcome.review(within=timedelta(minutes=1), otherwise="approve")
    engine = Harness(app)
    assert values(engine.send({"id": "p1", "eur": 200})) == []
    revised = engine.wait(60) if by == "a timer" else engine.label(id="p1", question="outcome", value="approve")
    assert values(revised) == [{"id": "p1", "revision": 1, "change": "new", "outcome": "approve", "fee": "2"}]
    assert values(engine.wait(60)) == values(engine.label(id="p1", question="outcome", value="decline")) == []
    (trace,) = engine.file.traces()
    assert [one.value for one in app.emitted(trace)] == [one.value for one in revised.emissions]
    assert app.replay(trace)


def test_a_question_that_was_not_asked_matches_no_condition_and_is_included_as_null():
    app, _ = with_fee(asks="wants")
    app.emit("pay.all")
    assert values(Harness(app).send({"id": "p1", "wants": ["outcome"]})) == [
        {"id": "p1", "revision": 0, "change": "new", "outcome": "approve", "route": None}
    ]


def paying_fees():
    app = payments()

    @app.fact
    def charge(outcome: str, eur: Decimal) -> Decimal:
        return eur / 10 if outcome == "approve" else Decimal(0)

    app.emit("pay.fees", when=lambda charge: charge > 0, include=["charge"])
    return app


def test_a_fact_that_reads_an_answer_is_emitted_once_that_is_given():
    engine = Harness(app := paying_fees())
    assert [one["charge"] for one in values(engine.send({"id": "small"}))] == ["0.5"]
    unsure = engine.send({"id": "large", "eur": 200})
    assert (unsure.emissions, unsure.dead_letters) == ([], [])
    assert [one["charge"] for one in values(engine.label(id="large", question="outcome", value="approve"))] == ["20"]
    assert [[one.value["charge"] for one in app.emitted(trace)] for trace in engine.file.traces()] == [["0.5"], ["20"]]
    assert_all_replay(engine, app)


def test_if_emitting_a_revision_kills_the_worker_again_and_again_the_ruling_stands_and_the_case_is_not_left_waiting():
    engine = Harness(paying_fees())
    case = engine.send({"id": "large", "eur": 200}).decisions[0].decision["case"]
    ruling = LabelInput(engine.record({"id": "large", "question": "outcome", "value": "approve"}), 0)
    with engine.file.transaction():
        engine.file.apply(effects := engine.engine.step([ruling], engine.file), engine.engine.app)
    for _ in range(2):  # the run, and then the request to abandon it
        effects = engine.engine.give_up(effects.hand_overs[0].input, "it killed the process")
    effects = engine.deliver(effects.hand_overs[0].input)
    assert [one.decision["answers"]["outcome"]["by"] for one in effects.decisions] == ["human"]
    assert [(letter.kind, case in letter.reason) for letter in effects.dead_letters] == [("emit", True)]
    assert engine.label(id="large", question="outcome", value="decline", kind="outcome").joined


def test_a_case_waits_for_a_service_that_only_an_emit_needs_if_that_has_retries():
    app, is_up = payments(), []

    @app.fact(recorded=True, retry=Retry())
    def rate(card: str) -> int:
        return is_up[0]

    engine = Harness(approved(app, include=["rate"]))
    assert not engine.send({"id": "p1"}).decisions
    is_up.append(2)
    assert [one["rate"] for one in values(engine.wait(60))] == [2]


def test_ask_prints_what_would_be_emitted_and_reports_what_would_fail(tmp_path):
    (tmp_path / "app.py").write_text(
        "from tests.processors.engine.test_emissions import payments\n"
        "app = payments()\napp.emit('out', when=lambda outcome, eur: 1 / eur > 0, include=['eur'])"
    )
    (tmp_path / "rows.csv").write_text("id,eur\np1,5\np2,0\np3,100\n")
    done = here("ask", tmp_path / "app.py", tmp_path / "rows.csv", "--emitted")
    assert [(one["topic"], one["key"], one["value"]["eur"]) for one in done.json()] == [("out", "p1", "5")]
    assert done.returncode == 1
    assert "'p2'" in done.stderr and "when= raised DivisionByZero" in done.stderr


def failing(**options):
    app = payments()

    @app.fact
    def fee(eur: Decimal) -> Decimal:
        raise LookupError("no tariff")

    app.emit("pay.out", **options)
    app.emit("pay.all")
    return app


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"when": lambda outcome: {}[outcome]}, "when= raised KeyError: 'approve'"),
        ({"when": lambda outcome: outcome}, "when= returned str, and not a bool"),
        ({"when": lambda outcome: None}, "when= returned NoneType, and not a bool"),
        ({"when": lambda fee: fee > 0}, "fee raised LookupError: no tariff"),
        ({"include": ["fee"]}, "fee raised LookupError: no tariff"),
        ({"key": "fee"}, "fee raised LookupError: no tariff"),
    ],
)
def test_an_emit_that_fails_is_a_dead_letter_and_the_decision_and_the_other_emits_stand(options, why):
    app = failing(**options)
    effects = Harness(app).send({"id": "p1"})
    (letter,), ((decision, _, _),) = effects.dead_letters, effects.decisions
    assert letter.kind == "emit"
    assert letter.reason == f"revision 0 of the case {decision['case']} was not emitted to pay.out: {why}"
    assert [one.topic for one in effects.emissions] == ["pay.all"]
    with pytest.raises(VouchlineError, match=why):
        app.emitted(app.decide({"id": "p1"}).trace)


def test_an_included_fact_with_no_result_is_no_failure_where_the_case_does_not_match():
    app = failing(when=lambda outcome: outcome == "decline", include=["fee"])
    assert not Harness(app).send({"id": "p1"}).dead_letters


@pytest.mark.parametrize("declared_late", [False, True])
def test_sensitive_values_are_masked_unless_the_emit_names_them(declared_late):
    def make(sensitive):
        app = approved(payments(sensitive=sensitive), include=["card", "shop", "note"])
        app.emit("pay.true", when=lambda outcome, card: card.startswith("4242"), include=["card"], unmasked=["card"])
        return app

    sensitive = ["card", "shop.iban"]
    engine = Harness(make([] if declared_late else sensitive))
    engine.send({"id": "p1", "eur": 100, "note": "ok" if declared_late else "to 4242 4242 42"})
    engine.deploy(make(sensitive))
    masked, unmasked = values(engine.label(id="p1", question="outcome", value="approve"))
    assert (masked["card"], masked["shop"]) == ("***", {"name": "Acme", "iban": "***"})
    assert "4242" not in json.dumps(masked)
    assert unmasked["card"] == "4242424242"
    assert sum("writes ***" in remark.text for remark in lint(compiled(make(sensitive)).plan)) == 2


def test_a_case_that_waited_since_before_the_emit_was_declared_is_emitted_from_its_event():
    engine = Harness(payments())
    engine.send({"id": "p1", "eur": "100.10"})
    app = payments()

    @app.fact
    def cents(eur: Decimal) -> int:
        return int(eur * 100)

    @app.fact(recorded=True)
    def looked_up(card: str) -> int:
        return 1

    app.emit("pay.recorded", include=["looked_up"])
    engine.deploy(approved(app, include=["cents", "shop.name"]))
    ruled = engine.label(id="p1", question="outcome", value="approve")
    ((topic, _, value, _, _),) = ruled.emissions
    assert (topic, value["cents"], value["shop"]) == ("pay.approved", 10010, {"name": "Acme"})
    assert ruled.dead_letters[0].reason.endswith("looked_up has no result: the trace has no record of it")


def test_a_deploy_that_includes_more_changes_no_case_and_a_question_that_it_adds_matches_none():
    engine = Harness(approved())
    assert len(engine.send({"id": "p1", "note": "?"}).emissions) == 1
    app = approved(include=["card", "eur", "note"])
    app.question("risky", bool).rule(lambda eur: False)
    app.emit("pay.safe", when=lambda risky: not risky)
    engine.deploy(app)
    assert values(engine.label(id="p1", question="speed", value="fast")) == []


def test_an_emit_is_part_of_the_catalog_version():
    before, after, other = payments(), approved(), payments()
    other.emit("pay.approved", when=lambda outcome: outcome != "approve", include=["card", "eur"])
    assert len({before.version, after.version, other.version, approved(include=["eur"]).version}) == 4
    assert payments(headers=["tenant"]).version == before.version
    assert changes(compiled(before).manifest, compiled(after).manifest) == ["the emit to pay.approved"]


async def slowly(outcome):
    return True


@pytest.mark.parametrize(
    ("topic", "options", "message"),
    [
        ("t", {"include": ["euro"]}, "include= of the emit to t names euro, .* did you mean eur"),
        ("t", {"include": ["shop.nam"]}, "shop has no field 'nam'"),
        ("t", {"include": ["outcome.value"]}, "cannot lead into the answer"),
        ("t", {"include": ["shop", "shop.name"]}, "one holds the other"),
        ("t", {"include": {"case": "card"}}, "every record has a case of its own"),
        ("t", {"include": [1]}, "takes names as text"),
        ("t", {"when": lambda outcom: True}, "when= of the emit to t reads outcom, .* did you mean outcome"),
        ("t", {"when": "outcome"}, "must be a function"),
        ("t", {"when": slowly}, "not async"),
        ("t", {"key": "outcome"}, "names outcome, which a ruling may change"),
        ("t", {"key": "card"}, "which is sensitive"),
        ("t", {"key": "eur", "on_revision": "replace"}, "the key is the case"),
        ("t", {"unmasked": ["card"]}, "no field or fact in its include="),
        ("t", {"on_revision": "drop"}, "notice, replace or ignore"),
        ("t", {"notices": "u", "on_revision": "ignore"}, "has no use"),
        ("t", {"notices": "pay.labels"}, "a topic of pay itself"),
        ("t", {"notices": "pay.approved"}, "two emits write"),
        ("pay.approved", {}, "two emits write"),
        ("pay.decisions", {}, "a topic of pay itself"),
        ("pay._state", {}, "a topic of pay itself"),
        ("bank.in", {}, "a topic of pay itself"),
        ("crm.shops", {}, "a topic of pay itself"),
        ("a b", {}, "cannot write to 'a b'"),
        ("__consumer_offsets", {}, "cannot write to"),
    ],
)
def test_a_mistake_shows_at_start_up(topic, options, message):
    def declare():
        app = approved(payments(topic="bank.in", sensitive=["card"]))
        app.table("known", Shop, topic="crm.shops", on="shop.name")
        app.emit(topic, **options)
        return app.version

    with pytest.raises(CatalogError, match=message):
        declare()


def test_the_list_of_an_apps_own_topics_is_whole():
    assert {short for short in (*SETTINGS, *DECLARED) if not short.startswith("_")} == PUBLIC_TOPICS
