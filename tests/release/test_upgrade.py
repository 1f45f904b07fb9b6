"""The release 1787f1a, taken from the repository's history, runs an app. This code goes on from what it left."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.deployment import eventually, vouchline
from tests.kafka import in_state, topics_holding

pytestmark = pytest.mark.soak

RULES = """
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import Proposal


class Claim(BaseModel):
    id: str
    customer: str
    amount: int


app = App(NAME, Claim, key="customer", window=timedelta(seconds=1))
app.history("earlier", of="amount", within=timedelta(days=7))
app.question("before", str).rule(lambda earlier: ",".join(map(str, earlier)) or "nothing")
outcome = app.question("outcome", Literal["pay", "hold"])


@outcome.rule
def by_amount(amount: int) -> str | None:
    return None if not amount else "pay" if amount < 100 else "hold"
"""

LEARNING = """
class Unsure:
    fingerprint = "unsure:1"

    def propose(self, task, rows):
        return [Proposal("small", 1.0 if row["amount"] < 900 else 0.5) for row in rows]


class Expert:
    fingerprint, remote = "expert:1", True

    def propose(self, task, rows):
        return [Proposal("large", 0.99) for row in rows]


outcome.limit("pay", to=3, otherwise="hold")
app.question("size", str).learn(["amount"], max_error=0.05, audit=0)
app.question("second_look", Literal["small", "large"]).learn(
    ["amount"], min_confidence=0.9, audit=0, using=Unsure(), slow=Expert()
)
"""

GUARD = """
import json
import sys

from vouchline.guard import Guard, NoResult

app = Guard("payments")


@app.tool(once="invoice")
def pay(invoice: str, amount: int) -> str:
    with open("paid.txt", "a") as paid:
        print(invoice, file=paid)
    if invoice == "silent":
        raise NoResult("the bank is silent")
    return f"paid {amount}"


app.budget(pay, of="amount", to=100)
runner = app.runner("journal")
for id, invoice, amount, *ruling in json.loads(sys.argv[1]):
    call = {"id": id, "name": "pay", "arguments": {"invoice": invoice, "amount": amount}, "user": "ana"}
    if ruling:
        runner.rule(runner.call(call), *ruling, by="desk")
    outcome = runner.call(call)
    print(json.dumps([outcome.status, outcome.result, outcome.decision.case, outcome.key]))
print(json.dumps([app.replay(trace).status for trace in runner.traces()]))
"""


def send(app, *claims):
    """Keyed, so that a customer's claims stay in order."""
    for id, customer, amount in claims:
        app.produce({"id": id, "customer": customer, "amount": amount}, key=customer)


def label(app, id, question, value):
    app.produce({"id": id, "question": question, "value": value, "by": "desk"}, topic="labels")


def command(name, app, *arguments):
    """In a process of its own, which may be the release's."""
    done = vouchline(name, app.address, *arguments)
    assert done.returncode == 0, done.stderr
    return done


def rows(app, sql):
    done = app.command("query", sql, "--json")
    return [tuple(row.values()) for row in done.json()] if done.returncode == 0 else None


def signed(app, *flags):
    """How many cases the notary's checkpoints cover."""
    done = app.command("verify", "--json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.json()[-1]["signed"]


def answers(decisions, question):
    """Of each case's last revision."""
    return {decision["id"]: decision["answers"][question]["value"] for decision in decisions}


def begin(app):
    """Leaves a history, an open review, a label that waits for its event, and a dead letter."""
    label(app, "late", "outcome", "hold")
    send(app, ("first", "ana", 10), ("second", "ana", 20), ("open", "bo", 0), ("slow", "cy", 950))
    app.produce(b"not JSON")
    app.read("dead", 1)
    return app.read(count=4)


def go_on(app):
    send(app, ("first", "ana", 10), ("second", "ana", 21))
    send(app, ("third", "ana", 30), ("fourth", "ana", 40), ("late", "di", 0))
    label(app, "open", "outcome", "hold")


def require_gone_on(app, decisions, ids):
    revisions = Counter((decision["id"], decision["revision"]) for decision in decisions)
    assert revisions == Counter([*((id, 0) for id in ids), ("open", 1), ("late", 1)])
    assert {decision["version"] for decision in decisions} == {app.load().version}
    assert answers(decisions, "before").items() >= {"third": "10,20", "fourth": "10,20,30"}.items()
    assert answers(decisions, "outcome").items() >= {"open": "hold", "late": "hold"}.items()
    assert app.skips(1) == ["repeat"]
    reasons = sorted(letter["reason"] for letter in app.read("dead", 2))
    assert len(reasons) == 2
    assert any("conflict: the id 'second'" in reason for reason in reasons)
    reviews = {message.key(): message.value() for message in app.messages("reviews", 4)}
    assert list(reviews.values()) == [None, None]
    assert app.audit("verify") == app.audit("replay") == {"ok": len(ids)}


def test_an_app_goes_on_from_the_topics_state_model_store_and_log_of_the_release(deploy, release):
    app = deploy(RULES + LEARNING)
    examples = app.directory / "examples.jsonl"
    sizes = {amount: "large" if amount > 500 else "small" for amount in range(1, 1000, 4)}
    examples.write_text(
        "".join(json.dumps({"id": f"x{n}", "customer": "x", "amount": n, "size": sizes[n]}) + "\n" for n in sizes)
    )
    burst = [(f"burst {number}", f"c{number % 10}", 101 + number) for number in range(100)]
    with release():
        command("fit", app, examples)
        command("keygen", app)
        run = app.run(skip=[])
        old = begin(app)
        label(app, "first", "size", "tiny")
        app.messages("_lessons", 1)
        eventually(lambda: signed(app) == len(old))
        eventually(lambda: rows(app, "select count(*) from decisions") == [(4,)])
        run.stop()
        kept = app.directory / "checkpoints.jsonl"
        kept.write_text(command("checkpoint", app, "--bootstrap", app.bootstrap).stdout)

        # Each run lacks the role that would take its case further.
        run = app.run("--only", "pipeline")
        send(app, ("in _repair", "ed", 990))
        app.messages("_repair", 2)
        send(app, *burst)
        run.stop()
        for roles, topic in ((["extraction", "decision", "check"], "_gate"), (["extraction", "decision"], "_check")):
            run = app.run(*(f"--only={role}" for role in roles)).await_log(": ready", len(roles))
            send(app, (f"in {topic}", topic, 800))
            eventually(lambda topic=topic: any(f"in {topic}".encode() in m.value() for m in app.messages(topic)))
            run.stop()
        run = app.run("--only", "extraction")
        send(app, ("in _decision", "_decision", 800))
        eventually(lambda: any(b"in _decision" in message.value() for message in app.messages("_decision")))
        run.stop()
    in_flight = ["in _repair", "in _gate", "in _check", "in _decision"]
    assert not answers(app.read(), "size").keys() & {*in_flight}
    published = len(app.messages("_models"))
    send(app, ("unread", "fay", 800))

    run = app.run(skip=[])
    go_on(app)
    ids = [*answers(old, "size"), *in_flight, *(id for id, _, _ in burst), "unread", "third", "fourth", "late"]
    decisions = app.read(count=len(ids) + 2)
    require_gone_on(app, decisions, ids)

    paid = [id for id, outcome in answers(decisions, "outcome").items() if outcome == "pay"]
    assert sorted(paid) == ["first", "second", "third"]
    before = answers(decisions, "before")
    for number, (id, _, _) in enumerate(burst):
        assert before[id] == (",".join(str(amount) for _, _, amount in burst[number % 10 : number : 10]) or "nothing")
    assert answers(decisions, "second_look").items() >= {"slow": "large", "in _repair": "large"}.items()
    assert answers(decisions, "size").items() >= {"in _decision": "large", "unread": "large"}.items()
    then, now = (app.command("explain", id, "--json").json()[0]["models"]["size"] for id in ("second", "unread"))
    assert (now["proposal"]["fit"], now["proposal"]["taught"]) == (then["proposal"]["fit"], 1)
    assert len(app.messages("_models")) == published

    eventually(lambda: signed(app) == len(ids))
    assert signed(app, "--checkpoint", kept) == len(old)
    eventually(lambda: rows(app, "select sum(cases + late)::int from windows") == [(len(ids),)])
    stored = sorted((decision["id"], decision["revision"]) for decision in decisions)
    eventually(lambda: sorted(rows(app, "select id, revision from decisions") or ()) == stored)
    assert run.stop() == 0
    assert sorted(rows(app, "select id from labels")) == [("first",), ("late",), ("open",)]
    assert rows(app, "select count(*) from dead_letters") == [(2,)]
    assert app.read() == decisions


def test_an_app_of_rules_goes_on_from_the_topics_of_the_release_alone(deploy, release):
    app = deploy(RULES)
    with release():
        run = app.run()
        old = begin(app)
        run.stop()
        run = app.run("--split", "--skip=dispatch").await_log(": ready", 3)
        send(app, ("in _dispatch", "ed", 5))
        app.messages("_dispatch", 1)
        run.stop()
    shutil.rmtree(app.directory / "state")

    run = app.run()
    go_on(app)
    ids = [*answers(old, "outcome"), "in _dispatch", "third", "fourth", "late"]
    require_gone_on(app, decisions := app.read(count=len(ids) + 2), ids)
    assert run.stop() == 0
    assert app.read() == decisions


def test_the_reviews_that_the_release_opened_are_decided_again_by_a_mended_rule(deploy, release):
    without_history = "".join(line for line in RULES.splitlines(keepends=True) if "earlier" not in line)
    app = deploy(without_history.replace('key="customer"', 'key="customer", output="avro"'))
    with release():
        run = app.run()
        send(app, *((f"open {number}", f"c{number % 3}", 0) for number in range(20)))
        app.messages("reviews", 20)
        run.stop()

    # An unchanged app still writes reviews that the release reads.
    run = app.run()
    send(app, ("new", "ana", 0))
    app.messages("reviews", 21)
    with release():
        shown = command("tail", app, "--topic", "reviews", "--no-follow", "--bootstrap", app.bootstrap).json()
    assert [list(one["questions"]) for one in shown] == [["outcome"]] * 21
    run.stop()

    app.edit("None if not amount", '"hold" if not amount')
    app.run()
    done = app.command("redecide", "--question", "outcome", "--json")
    assert (done.returncode, done.json()[0]["chosen"], done.json()[0]["answered"]) == (0, 21, 21)
    revised = [one for one in app.command("tail", "--no-follow").json() if one["revision"]]
    assert [one["answers"]["outcome"]["value"] for one in revised] == ["hold"] * 21
    assert app.audit("verify") == {"ok": 21}


COUNTING = """
from vouchline import Count

app.aggregate("claims", Count(), by="customer", within=timedelta(days=1))
app.question("busy", bool).rule(lambda claims: claims > 1)
"""


def test_a_history_of_the_release_goes_on_and_is_erased_while_a_new_aggregate_is_incomplete(deploy, release, broker):
    moved, unmoved, kept = 7351900011, 7351900022, 7351900033
    app = deploy(RULES.replace("map(str, earlier)", "str(one % 100) for one in earlier"))  # answers are state too
    with release():
        run = app.run()
        send(app, ("first", "ana", 10), ("moved", "ana", moved), ("unmoved", "bo", unmoved), ("kept", "bo", kept))
        app.read(count=4)
        run.stop()
    app.file.write_text(app.file.read_text() + COUNTING)

    run = app.run("--workers", "2").await_log(r"partitions \d, \d\n", 2)
    send(app, ("first", "ana", 10), ("third", "ana", 30))
    third = next(one for one in app.read(count=5) if one["id"] == "third")["answers"]
    assert app.skips(1) == ["repeat"]
    assert (third["before"]["value"], third["before"]["status"]) == ("10,11", "ok")
    assert third["busy"]["status"] == "abstain"
    assert "claims is incomplete" in " ".join(third["busy"]["reasons"])

    label(app, "third", "busy", False)  # while that can be corrected, the case keeps the history that it read
    cases = {decision["id"]: decision["case"] for decision in app.read(count=6)}

    # One row of the release has moved to a tree by now, and the other has not.
    state = app.directory / "state"
    erased = app.command("erase", "--case", "moved", "--case", "unmoved", "--state-dir", state, "--json")
    assert (erased.returncode, set(erased.json()[0]["removed"].values())) == (0, {"gone"})
    assert f"the history in {', '.join(sorted([cases['third'], cases['kept']]))}" in erased.json()[0]["left"]
    eventually(lambda: "_state" not in topics_holding(str(unmoved), broker, app), 10)
    assert "_state" in topics_holding(str(kept), broker, app)
    send(app, ("fourth", "ana", 40), ("fifth", "bo", 50))
    assert answers(app.read(count=8), "before").items() >= {"fourth": "10,30", "fifth": "33"}.items()
    assert app.command("erase", "--case", "third", "--state-dir", state).returncode == 0
    eventually(lambda: "_state" not in topics_holding(str(moved), broker, app), 10)
    run.stop()
    assert [one for one in (moved, unmoved, kept) if in_state(str(one), state)] == [kept]


def test_a_guard_goes_on_from_the_journal_of_the_release(release, tmp_path):
    (tmp_path / "payments.py").write_text(GUARD)

    def play(*calls):
        script = [sys.executable, "-P", "payments.py", json.dumps(calls)]
        *outcomes, replayed = map(json.loads, subprocess.check_output(script, cwd=tmp_path).splitlines())
        return outcomes, replayed

    done, silent, held, refused = ("1", "done", 40), ("2", "silent", 40), ("3", "held", 30), ("4", "refused", 30)
    with release():
        old, _ = play(done, silent, held, refused)
    assert [status for status, *_ in old] == ["done", "unknown", "review", "review"]

    new = ("5", "done", 1), ("6", "over", 21), ("7", "within", 20)
    outcomes, replayed = play(done, silent, (*held, "allow"), (*refused, "deny"), held, *new)
    assert outcomes[:2] == old[:2]
    assert outcomes[2][:3] == outcomes[4][:3] == ["done", "paid 30", old[2][2]]
    assert [status for status, *_ in (outcomes[3], *outcomes[5:])] == ["denied", "denied", "review", "done"]
    assert (tmp_path / "paid.txt").read_text().split() == ["done", "silent", "held", "within"]
    assert replayed == ["ok"] * 7
