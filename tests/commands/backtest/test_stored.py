"""What a backtest takes from the stored cases, and what it says that it cannot know."""

from datetime import timedelta

import pytest

from tests import themed_app
from tests.commands.backtest.past import START, Past, calls, payment, written
from tests.processors.learning.scripted import examples
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.audit.grouping import Stored
from vouchline.processors.deploys.supplement import supplement_of
from vouchline.sinks.duckdb.database import opened
from vouchline.sinks.parquet.archive import Archive

WINDOW = """
app = App("pay", Payment, time="at")
app.aggregate("tries", Count(), by="card", within=timedelta(minutes=3))
app.question("busy", bool).rule(lambda tries: tries > 3)
"""
WIDER = "minutes=3", "minutes=5"

SERVICE = """
app = App("pay", Payment, time="at")
outcome = app.question("outcome", Literal["pay", "refuse"])


@app.fact
def band(eur: int) -> int:
    return eur // 10


@app.fact(recorded=True, retry=Retry(within=HOUR))
def score(band: int) -> int:
    called("score")
    if band == 9:
        raise ConnectionError("down")
    return band


@outcome.require(otherwise="refuse")
def small(eur: int) -> bool:
    return eur < 80


outcome.rule(lambda score: "pay" if score < 2 else "refuse")
"""


@pytest.fixture
def served(tmp_path):
    return Past(tmp_path, SERVICE).play(*(payment(eur, eur=eur) for eur in (5, 19, 25, 85, 95)))


def test_a_service_is_not_called_while_its_code_and_inputs_are_the_same(served, tmp_path):
    result = served.backtest("score < 2", "score < 1")
    assert (result.flips, result.unknown, calls(tmp_path)) == ({("p19", "outcome"): ("pay", "refuse")}, {}, [])
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("edit", "ids", "why"),
    [
        (("eur // 10", "(eur + 1) // 10"), ["p19"], "was recorded for other inputs"),
        (("return band", "return band + 1"), ["p5", "p19", "p25"], "was recorded by other code"),
        (("eur < 80", "eur < 99"), ["p85", "p95"], "was not recorded"),
        (
            ('"refuse"])', '"refuse"]).deadline(HOUR, otherwise="refuse")'),
            ["p5", "p19", "p25"],
            "may not be back by the shorter deadline",
        ),
    ],
)
def test_an_answer_that_needs_a_result_which_is_not_stored_is_unknown(served, tmp_path, edit, ids, why):
    result = served.backtest(*edit)
    assert result.unknown == {(one, "outcome"): f"it needs score, which {why}" for one in ids}
    assert (result.flips, calls(tmp_path), result.returncode) == ({}, [], 1)
    assert [result.summary[name] for name in ("same", "flipped", "unknown")] == [5 - len(ids), 0, len(ids)]
    assert "--call score would ask" in result.notes
    assert served.backtest(*edit, flags=["--allow", len(ids)]).returncode == 0


def test_a_field_that_the_new_model_reads_otherwise_is_another_input_though_its_json_is_the_same(tmp_path):
    source = """
app = App("pay", Payment, time="at")


@app.fact(recorded=True)
def is_listed(card: str) -> bool:
    return card == "ABC"


app.question("listed", bool).rule(lambda is_listed: is_listed)
"""
    upper = 'card: str = "c"', 'card: constr(to_upper=True) = "c"', "import BaseModel", "import BaseModel, constr"
    past = Past(tmp_path, source, *upper)
    past.file.add_supplement(supplement_of(compiled(past.app)))
    past.play(payment(0, card="abc"))
    assert past.backtest(*upper, "eur: int = 1", "eur: int = 2").summary["same"] == 1
    assert list(past.backtest().unknown.values()) == ["it needs is_listed, which was recorded for other inputs"]


def test_a_fallback_does_not_hide_that_a_service_was_not_asked(served):
    fallback = "@app.fallback(score)\ndef guessed() -> int:\n    return 0\n\n\n@outcome.require"
    result = served.backtest("@outcome.require", fallback)
    assert (result.flips, len(result.unknown)) == ({}, 3)


def test_with_leave_a_service_is_called_once_for_both_versions_and_its_failure_is_unknown(served, tmp_path):
    edit = "eur < 80", "eur < 99"
    old = written(tmp_path, SERVICE, *edit)
    result = served.backtest(*edit, "score < 2", "score < 9", flags=["--call", "score", "--against", old])
    assert result.flips == {("p25", "outcome"): ("refuse", "pay"), ("p85", "outcome"): ("refuse", "pay")}
    assert result.unknown == {("p95", "outcome"): "it needs score, which failed when it was called"}
    assert len(calls(tmp_path)) == 3  # p85 once, and p95 for each version, with no retry


def test_windows_over_an_erased_case_are_unknown_unless_they_are_unchanged(tmp_path):
    past = Past(tmp_path, WINDOW).play(*map(payment, range(12)))
    archive = past.archive()
    archive.erase([past.case("p4")])

    assert past.backtest(archive=archive).summary["same"] == 11
    result = past.backtest(*WIDER, archive=archive)
    why = "it needs tries, which may reach back over an erased case"
    assert result.unknown == {(f"p{number}", "busy"): why for number in range(5, 10)}
    assert sorted(one for one, _ in result.flips) == ["p10", "p11", "p3"]
    assert result.summary["left_out"] == {"erased": 1}

    ignoring = past.backtest(*WIDER, archive=archive, flags=["--ignore-missing"])
    assert (ignoring.unknown, ignoring.summary["flipped"]) == ({}, 8)
    assert "rebuilt without what is missing" in ignoring.notes


def test_offline_a_case_that_only_the_store_has_is_missing_and_causes_no_flip(tmp_path):
    past = Past(tmp_path, WINDOW.replace("tries > 3", "tries > 2")).play(*map(payment, range(12)))
    archive, store = Archive(tmp_path / "some", "pay"), tmp_path / "pay.duckdb"
    archive.add([Stored(trace) for trace in past.file.traces() if trace.case not in map(past.case, ["p4", "p11"])])
    assert "may lack cases that were not archived" in past.backtest(archive=archive).notes

    with opened(store, "pay", bool, write=True) as held:
        rows = [(one["case"], one["at"]) for one in past.decisions]
        held.db.executemany("insert into decisions (case_id, revision, decided_at) values (?, 0, ?)", rows)
    result = past.backtest(archive=archive, flags=["--store", store])
    assert (result.summary["same"], result.summary["left_out"]) == (10, {"not_archived": 1})
    wider = past.backtest(*WIDER, archive=archive, flags=["--store", store])
    assert wider.unknown["p5", "busy"] == "it needs tries, which may reach back over a case that is in no archive here"


def test_a_case_that_fails_verify_is_not_run_and_leaves_a_changed_limit_unknown(tmp_path):
    source = 'app = App("pay", Payment, time="at")\napp.question("gift", bool).limit(True, to=2, otherwise=False)'
    past = Past(tmp_path, source + ".rule(lambda eur: True)").play(*map(payment, range(5)))
    traces, archive = past.file.traces(), Archive(tmp_path / "damaged", "pay")
    key = f"{traces[1].case}/v0"
    traces[1].records[key] = traces[1].records[key].replace(b'"p1"', b'"p9"')
    archive.add([Stored(trace) for trace in traces])

    assert past.backtest(archive=archive).summary["same"] == 4
    result = past.backtest("to=2", "to=3", archive=archive)
    why = "its limit may have been reached with a case that fails `verify`"
    assert (result.flips, result.unknown) == ({}, {("p2", "gift"): why, ("p3", "gift"): why})
    assert result.summary["left_out"] == {"damaged": 1}


def test_earlier_cases_only_warm_the_windows_up(tmp_path):
    past = Past(tmp_path, WINDOW).play(*map(payment, range(12)))
    assert "In 5 cases a window begins before the first event" in past.backtest(*WIDER).notes
    since, until = ((START + timedelta(minutes=minutes)).isoformat() for minutes in (8, 10))
    result = past.backtest(*WIDER, flags=["--since", since, "--until", until])
    assert (result.summary["cases"], list(result.flips)) == (2, [("p8", "busy"), ("p9", "busy")])
    assert "a window begins" not in result.notes


def test_rows_and_parameters_are_as_they_were_unless_others_are_given(tmp_path):
    source = """
class Card(BaseModel):
    tier: int

app = App("pay", Payment, time="at")
app.table("profile", Card, on="card")
app.parameter("ceiling", int, default=10)
app.question("ok", bool).rule(lambda eur, profile, ceiling: eur * profile.tier <= ceiling)
"""
    past = Past(tmp_path, source)
    past.app.put("profile", "c", {"tier": 1})
    past.play(payment(0, eur=8))
    past.app.set("ceiling", 20)
    past.play(payment(1, eur=15))
    past.app.put("profile", "c", {"tier": 2})
    past.play(payment(2, eur=15))
    (rows := tmp_path / "rows.csv").write_text("card,tier\nc,1\n")

    assert past.backtest().summary["same"] == 3
    assert list(past.backtest("default=10", "default=5").flips) == [("p0", "ok")]
    assert past.backtest("ceiling", "most", "default=10", 'default=10, was="ceiling"').summary["same"] == 3
    assert list(past.backtest(flags=["--set", "ceiling=12"]).flips) == [("p1", "ok")]
    assert list(past.backtest(flags=["--table", f"profile={rows}"]).flips) == [("p2", "ok")]
    changed = past.backtest("tier: int", "tier: float")
    assert (changed.flips, set(changed.unknown.values())) == (
        {},
        {"it needs profile, which has no rows here; give --table"},
    )


DEPENDENT = """
app = App("pay", Payment, time="at")
outcome = app.question("outcome", Literal["pay", "refuse"])


@outcome.rule
def by_amount(eur: int) -> str:
    if eur > 50:
        raise Abstain("it is large")
    return "pay"


app.question("notify", bool).rule(lambda outcome: outcome == "refuse")
"""


@pytest.fixture
def ruled(tmp_path):
    events = [payment(eur, minute=eur * 30, eur=eur) for eur in (10, 40, 60, 70)]
    return Past(tmp_path, DEPENDENT).play(*events, {"id": "p60", "question": "outcome", "value": "refuse"})


def test_a_ruling_counts_where_the_new_version_asks_too_and_scores_both(ruled):
    assert ruled.backtest().summary["same"] == 4

    stricter = ruled.backtest("eur > 50", "eur > 30")
    assert stricter.flips == {("p40", "outcome"): ("pay", None)}
    assert stricter.unknown == {("p40", "notify"): "under one version it waits for a ruling that nobody gave"}
    assert [stricter.summary["load"][age]["reviews"] for age in ("old", "new")] == [2, 3]
    assert [(one["from"][:10], one["old"]["reviews"], one["new"]["reviews"]) for one in stricter.summary["spans"]] == [
        ("2026-03-02", 0, 1),
        ("2026-03-03", 2, 2),
    ]

    laxer = ruled.backtest("eur > 50", "eur > 65")
    assert laxer.flips == {("p60", "outcome"): (None, "pay"), ("p60", "notify"): (True, False)}
    assert laxer.summary["questions"]["outcome"]["labelled"] == {
        "cases": 1,
        "old": {"right": 0, "wrong": 0, "abstained": 1},
        "new": {"right": 0, "wrong": 1, "abstained": 0},
    }


def test_another_default_of_a_review_is_no_flip_and_is_named(tmp_path):
    past = Past(tmp_path, DEPENDENT + 'outcome.review(within=HOUR, otherwise="refuse")').play(payment(0, eur=60))
    assert "default" not in past.backtest().notes
    result = past.backtest('otherwise="refuse"', 'otherwise="pay"')
    assert ("p0", "outcome") not in result.flips
    assert "A review of outcome gets another default" in result.notes


def test_a_declared_rename_is_no_flip_and_another_is_an_added_and_a_removed_question(ruled):
    option = 'Literal["pay", "refuse"])', 'Literal["pay", "deny"]).option("deny", was="refuse")'
    result = ruled.backtest('"notify", bool)', '"tell", bool, was="notify")', *option, '== "refuse"', '== "deny"')
    assert (result.summary["same"], list(result.summary["questions"])) == (4, ["outcome", "tell"])

    result = ruled.backtest('"notify"', '"tell"')
    assert [list(result.summary[name]) for name in ("questions", "only_old", "only_new")] == [
        ["outcome"],
        ["notify"],
        ["tell"],
    ]
    assert (result.summary["flipped"], result.summary["only_new"]["tell"]["answered"]) == (0, 3)


RENAMED = (
    '"outcome", Literal["pay", "refuse"])',
    '"result", Literal["pay", "deny"], was="outcome").option("deny", was="refuse")',
    'lambda outcome: outcome == "refuse"',
    'lambda result: result == "deny"',
)


def test_a_rollback_is_compared_with_the_cases_and_rulings_of_the_version_that_renamed(tmp_path):
    events = [payment(eur, eur=eur) for eur in (10, 40, 60)]
    past = Past(tmp_path, DEPENDENT, *RENAMED).play(*events, {"id": "p60", "question": "result", "value": "deny"})
    for flags in ([], ["--against", written(tmp_path, DEPENDENT, *RENAMED)]):
        result = past.backtest("eur > 50", "eur > 30", flags=flags)
        assert (result.flips, result.summary["same"]) == ({("p40", "outcome"): ("pay", None)}, 2)
        assert result.summary["questions"]["outcome"]["labelled"]["cases"] == 1


def test_an_event_that_the_new_model_refuses_flips_to_a_dead_letter_and_is_not_counted(tmp_path):
    past = Past(tmp_path, WINDOW.replace("minutes=3", "minutes=9"))
    past.play(*(payment(number, eur=number) for number in range(4)))
    result = past.backtest("eur: int = 1", "eur: Literal[1, 2, 3]")
    assert result.flips == {("p0", "busy"): (False, {"gap": "a dead letter"}), ("p3", "busy"): (True, False)}
    assert "makes a dead letter of 1 event: eur" in result.notes


LEARNED = """
class Quick:
    fingerprint = "quick:1"

    def propose(self, task, rows):
        return [Proposal(True, 1 - row["eur"] / 100) for row in rows]


class Slow:
    fingerprint, remote = "slow:1", True

    def propose(self, task, rows):
        called("slow")
        return [Proposal(False, 0.99) for _ in rows]


app = App("pay", Payment, time="at")
app.question("fine", bool).learn(["eur"], min_confidence=0.6, using=Quick(), slow=Slow())
app.question("rude", bool).rule(lambda fine: not fine)
"""


def test_the_slow_path_gives_what_it_gave_and_is_asked_anew_only_with_leave(tmp_path):
    past = Past(tmp_path, LEARNED).play(*(payment(eur, eur=eur) for eur in (10, 30, 50)))
    assert (past.backtest().summary["same"], calls(tmp_path)) == (3, [])

    old = ["--against", written(tmp_path, LEARNED)]  # an archive does not say what the deciders were asked
    result = past.backtest("0.6", "0.8", flags=old)
    assert result.unknown == {
        ("p30", "fine"): "it would go to the slow path",
        ("p30", "rude"): "it builds on fine, which is unknown",
    }
    assert (result.flips, calls(tmp_path)) == ({}, [])

    result = past.backtest("0.6", "0.8", flags=[*old, "--call", "fine"])
    assert (result.flips, result.unknown) == ({("p30", "fine"): (True, False), ("p30", "rude"): (False, True)}, {})
    assert calls(tmp_path) == ["slow"]
    assert len(past.backtest("slow:1", "slow:2").unknown) == 2
    assert len(past.backtest("slow=Slow()", 'slow=Slow(), about="Is it rude?"', flags=old).unknown) == 2


def test_a_slow_path_of_several_deciders_is_recognised_by_its_members(tmp_path):
    source = LEARNED.replace("slow=Slow()", "slow=Cascade(Slow(), Slow())")
    past = Past(tmp_path, "from vouchline.deciders import Cascade\n" + source).play(payment(50, eur=50))
    assert past.backtest().summary["same"] == 1
    assert len(past.backtest("slow:1", "slow:2").unknown) == 2


def test_a_remote_extractors_reading_is_reused_unless_the_extractor_is_another(tmp_path):
    source = """
from vouchline.extractors import Reading


class Service:
    fingerprint, remote = "service:1", True

    def extract(self, wanted, text):
        called("service")
        return Reading(Quote.at(text, 0, 2), 0.9)


app = App("pay", Payment, time="at")
app.extract("prefix", int, of="card", using=Service())
app.question("visa", bool).rule(lambda prefix: prefix == 41)
"""
    past = Past(tmp_path, source).play(payment(0, card="41 7"), payment(1, card="52 7"))
    assert (list(past.backtest("== 41", "> 40").flips), calls(tmp_path)) == ([("p1", "visa")], [])
    result = past.backtest("service:1", "service:2")
    assert set(result.unknown.values()) == {"it needs prefix_reading, which was recorded by other code"}
    failing = past.backtest("service:1", "service:2", "0, 2)", "0, 1 // 0)", flags=["--call", "prefix_reading"])
    assert set(failing.unknown.values()) == {"it needs prefix_reading, which failed when it was called"}


def test_a_promise_keeps_its_stored_answers_with_or_without_its_model_and_needs_a_fit_once_changed(tmp_path):
    source = """
from tests.processors.learning.scripted import Quick, Ticket, Topic

app = App("desk", Ticket)
app.question("topic", Topic).learn(["guess", "sure", "novelty"], max_error=0.1, using=Quick(), audit=0)
"""
    past, fits = Past(tmp_path, source), {}
    for name, right in (("same", 0.6), ("other", 0.99)):
        past.app.fit(examples(900, 0.99) + examples(600, 0.7, right))
        fits[name] = tmp_path / f"{name}.fit"
        fits[name].write_bytes(runtime(past.app).artifact)
    runtime(past.app).use_model(fits["same"].read_bytes())
    past.play(*({"id": f"t{n}", "sure": (0.99, 0.7)[n % 2]} for n in range(20)))
    abstained = {one["id"] for one in past.decisions if one["answers"]["topic"]["value"] is None}
    assert abstained

    assert past.backtest().summary["same"] == past.backtest(flags=["--model", fits["same"]]).summary["same"] == 20
    other = past.backtest(flags=["--model", fits["other"]])
    assert other.flips == {(one, "topic"): (None, "card") for one in abstained}
    assert "If it was fitted on these events" in other.notes
    assert set(past.backtest("0.1", "0.2").unknown.values()) == {"it needs a fitted model that suits it"}


def test_a_service_that_a_deadline_cut_short_is_unknown_and_not_a_flip(tmp_path):
    source = """
import time

app = App("pay", Payment, time="at")
outcome = app.question("outcome", Literal["pay", "refuse"]).deadline(timedelta(milliseconds=500), otherwise="refuse")


@app.fact(recorded=True)
def score(eur: int) -> int:
    time.sleep(eur)
    return eur


outcome.rule(lambda score: "pay")
"""
    past = Past(tmp_path, source).play(payment(0, eur=20))
    assert past.decisions[0]["answers"]["outcome"]["by"] == "timeout"
    result = past.backtest()
    assert (result.flips, list(result.unknown.values())) == ({}, ["it needs score, which was cut short by a deadline"])


def test_reviews_that_their_theme_cleared_are_no_flips_of_an_unchanged_app(tmp_path):
    past = Past(tmp_path, "from tests.themed_app import declared\napp = declared()")
    past.deploy(themed_app.fitted(past.app))
    past.play(*(themed_app.message(20, voice) for voice in range(6)))
    past.play({"id": "m20-1", "question": "team", "value": "team 20"}, 1, 1, 1)
    assert any(one["revision"] and one["answers"]["team"]["by"] == "s1" for one in past.decisions)
    done = past.backtest()
    assert (done.flips, done.unknown, done.returncode) == ({}, {}, 0)
