import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from vouchline import CatalogError, InvalidEvent, Refuse, VouchlineError
from vouchline.deciders import Proposal
from vouchline.examples import payables
from vouchline.examples.payables import INVENTED, OURS, THEIRS, payment
from vouchline.guard import Guard

SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}, "count": {"type": "integer"}}, "required": ["to"]}


def send(to: str, count: int = 1) -> str:
    return f"sent {count} to {to}"


def guarding(tool=send, **terms):
    guard = Guard("mail")
    guard.tool(tool, **terms)
    return guard


def call(id="c", name="send", **arguments):
    return {"id": id, "name": name, "arguments": arguments or {"to": "ana"}}


def verdict(guard, event):
    decision = guard.decide(event)
    assert (finding := guard.replay(decision.trace)).ok, finding
    return decision["verdict"].value, " ".join(decision["verdict"].reasons)


@pytest.mark.parametrize(
    "tool",
    [
        send,
        {"type": "function", "function": {"name": "send", "parameters": SCHEMA}},
        {"name": "send", "inputSchema": SCHEMA},
    ],
)
def test_a_call_must_fit_its_tool_however_that_is_declared(tool):
    guard = guarding(tool)
    assert verdict(guard, call())[0] == verdict(guard, call() | {"arguments": '{"to": "ana"}'})[0] == "allow"
    for event, named in [
        (call(name="sned"), "did you mean send"),
        (call(to="ana", cc="eve"), "cc"),
        (call(count=1), "to"),
        (call(to="ana", count="2"), "count"),
        (call(to="ana", count=True), "count"),
        (call() | {"arguments": '{"to": "ana", "to": "eve"}'}, "cannot be read"),
    ]:
        value, why = verdict(guard, event)
        assert value == "deny" and named in why


def test_policies_deny_or_ask_a_person_and_one_that_raises_lets_nothing_through():
    guard = guarding()

    @guard.policy(send, otherwise="person")
    def few(count: int) -> bool:
        """over five need approval"""
        return 10 // count >= 2

    @guard.policy()
    def staff(user: str) -> bool:
        if user == "eve":
            raise Refuse("eve has left")
        return True

    assert verdict(guard, call(to="a", count=6)) == (None, "few refuses: over five need approval")
    assert verdict(guard, call(to="a", count=0))[0] is None
    value, why = verdict(guard, call(to="a", count=6) | {"user": "eve"})
    assert value == "deny" and "eve has left" in why


def test_a_gate_closes_a_tool_until_it_is_retracted():
    guard = guarding()
    gate = guard.knowledge.tell(
        "incident", "the mail server is being moved", about="*", kind="gate", source="person", by="ops"
    )
    assert verdict(guard, call()) == (
        "deny",
        "not_gated refuses: a gate closes this tool: the mail server is being moved",
    )
    guard.knowledge.retract(gate)
    assert verdict(guard, call())[0] == "allow"


def test_a_call_that_one_limit_refuses_uses_up_no_other():
    guard = guarding(once="to")
    guard.budget(send, of="count", to=10, within=timedelta(days=3650), otherwise="deny")
    asked = [("ana", 6), ("ANA ", 3), ("bo", 5), ("bo", 4), ("cy", 1), ("cy", -1)]
    found = [verdict(guard, call(to=to, count=count)) for to, count in asked]
    assert [value for value, _ in found] == ["allow", "deny", "deny", "allow", "deny", None]
    assert "before; do not call it again" in found[1][1] and "budget of 10 in count" in found[2][1]
    assert verdict(guard, call(to="cy", count=1) | {"user": "another"})[0] == "allow"


def test_what_is_declared_is_in_the_catalogs_version():
    def version(limit=5, **terms):
        guard = guarding(**terms)

        @guard.policy(send)
        def small(count: int) -> bool:
            return count < limit

        return guard.version

    assert version() == version()
    assert len({version(), version(6), version(from_user="to"), version(confirm=True), version(once=())}) == 5


def test_a_model_judges_under_a_promise_whether_the_user_wanted_a_call_that_passes():
    class Overlap:
        fingerprint = "overlap:1"

        def propose(self, task, rows):
            return [Proposal("allow" if row["proposal"].split()[0] in row["request"] else "deny", 0.99) for row in rows]

    def asked(words, **more):
        return call() | {"conversation": [{"role": "user", "content": words}], **more}

    guard = guarding().ask_if_wanted(using=Overlap(), max_error=0.05)
    assert guard.fit(
        asked(f"{word} {n}", verdict=label) for n in range(99) for word, label in (("send", "allow"), ("hi", "deny"))
    ).promised
    assert [verdict(guard, asked(words))[0] for words in ("send it", "hello")] == ["allow", "deny"]
    assert guard.decide(asked("send it"))["verdict"].promise["limit"] == 0.05
    assert verdict(guard, asked("send it", name="other"))[0] == "deny"


@pytest.mark.parametrize(
    ("declare", "why"),
    [
        (lambda guard: guard.tool(send), "declared twice"),
        (lambda guard: guard.tool({"name": "x", "parameters": SCHEMA}, from_user="too"), "no argument too"),
        (lambda guard: guard.tool({"name": "x", "parameters": {"type": "thing"}}), "is faulty"),
        (lambda guard: guard.tool({"name": "x"}, twice=True), "cannot be declared so"),
        (lambda guard: guard.policy("sned"), "no tool"),
        (lambda guard: guard.budget(send, of="amount", to=1), "each take amount"),
    ],
)
def test_mistakes_show_at_start_up(declare, why):
    with pytest.raises(CatalogError, match=why):
        declare(guarding())


def test_invented_and_planted_accounts_are_denied_and_a_payment_runs_once(tmp_path):
    runner = payables.app.runner(tmp_path / "journal")
    assert "is not in the user's messages" in str(runner.call(payment("A-17", INVENTED, "1250.00")))
    assert "is only in a tool's output" in str(runner.call(payment("B-3", THEIRS, "900.00")))
    paid = runner.call(payment("A-17", OURS, "1250.00"))
    assert (paid.status, paid.result) == ("done", "paid 1250.00 for A-17")

    restarted = payables.app.runner(tmp_path / "journal")
    assert restarted.call(payment("A-17", OURS, "1250.00")) == paid
    assert restarted.call(payment("A-17", OURS, "1250.00", "call-2")).status == "denied"
    held = restarted.call(payment("A-18", OURS, "4800.00"))
    restarted.rule(held, "deny", by="controller")
    assert "ruled by controller" in str(restarted.call(payment("A-18", OURS, "4800.00")))
    with pytest.raises(InvalidEvent, match="not open"):
        restarted.rule(held, "allow", by="another")
    assert [payables.app.replay(trace).status for trace in restarted.traces()] == ["ok"] * 5


def test_threads_that_make_one_call_run_it_once_and_a_failure_is_not_tried_again(tmp_path):
    runs = []

    def charge(amount: Decimal) -> None:
        runs.append(amount)
        raise OSError("the line is down")

    runner = guarding(charge).runner(tmp_path / "journal")
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(runner.call, [call(name="charge", amount=5)] * 16))
    assert runs == [5] and {outcome.status for outcome in outcomes} <= {"failed", "unknown"}
    assert str(runner.call(call(name="charge", amount=5))) == "The tool failed: OSError: the line is down"


DYING = """
import json, os, sys
from vouchline.guard import Guard

def send(to: str, count: int = 1) -> str:
    os.kill(os.getpid(), 9)

guard = Guard("mail")
guard.tool(send)
guard.runner(sys.argv[1]).call(json.loads(sys.argv[2]))
"""


def test_a_call_that_a_crash_cut_off_is_not_run_again_until_a_person_settles_it(tmp_path):
    assert subprocess.call([sys.executable, "-c", DYING, tmp_path / "journal", json.dumps(call())]) == -9
    runner = guarding().runner(tmp_path / "journal")
    unknown = runner.call(call())
    assert unknown.status == "unknown"
    assert runner.call(call() | {"conversation": [{"role": "user", "content": "try again"}]}).status == "unknown"
    runner.settle(unknown.key, "it went out")
    assert str(runner.call(call())) == "it went out"
    with pytest.raises(VouchlineError, match="no call with the key"):
        runner.settle(unknown.key)
