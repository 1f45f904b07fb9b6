"""User code that hangs, raises or kills the process on the slow path costs one case, which a person gets."""

import signal
from contextlib import suppress

import psutil
import pytest

from tests.deployment import eventually

# System 1 is unsure of every ticket. A ticket's text says where the app's code goes wrong for it, and how.
FAULTY = """
import ctypes, os, sys, threading, time
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, field_validator
from vouchline import App, Budget
from vouchline.deciders import Proposal

def go_wrong(where, text):
    place, _, how = text.partition(" ")
    if place != where:
        return
    if how == "hangs":
        time.sleep(600)
    if how == "freezes":
        ctypes.PyDLL(None).sleep(600)  # without releasing the GIL
    if how == "kills":
        os._exit(9)
    if how == "exits":
        sys.exit(1)
    if how == "raises":
        raise RuntimeError("broken")

def in_repair():
    return threading.current_thread() is not threading.main_thread()

class Ticket(BaseModel):
    id: str
    text: str

    @field_validator("text")
    @classmethod
    def valid(cls, text):
        for_good = Path(__file__).with_name("for-good")
        if in_repair() and text.startswith("everywhere"):
            for_good.touch()
        if for_good.exists():
            go_wrong("everywhere", text)
        if in_repair():
            go_wrong("validator", text)
        return text

class Always:
    def __init__(self, cards):
        self.cards, self.fingerprint = cards, f"always:{cards}"

    def propose(self, task, rows):
        if in_repair():
            with Path(__file__).with_name("calls").open("a") as calls:
                print(rows[0]["text"], file=calls)
            go_wrong("decider", rows[0]["text"])
            time.sleep(0.3)
        return [Proposal.best_of({"cards": self.cards, "fraud": 1 - self.cards}) for row in rows]

app = App(NAME, Ticket)
team = app.question("team", Literal["cards", "fraud"])
team.learn(
    reads=["text"], min_confidence=0.9, audit=0, using=Always(0.6), slow=Always(0.01), budget=[Budget(seconds=2)]
)

@app.fact
def words(text: str) -> object:
    if in_repair():
        go_wrong("fact", text)
    return tuple(text.split())  # JSON would make a list of it, so it is computed again on unpacking

@team.require
def sound(team: str, text: str, words: object) -> bool:
    if team == "fraud":  # the slow path's answer
        go_wrong("check", text)
    return True
"""


def start(app, *flags):
    return app.run("--partitions", "1", "--stall", "3", *flags).await_log("repair-0: ready, on partitions 0")


def send(app, *texts):
    app.produce(*({"id": text, "text": text} for text in texts))


def answered_by(app, count):
    decisions = app.read(count=count)
    assert len(decisions) == count
    return {decision["id"]: decision["answers"]["team"]["by"] for decision in decisions}


@pytest.mark.parametrize(
    "faults",
    [
        ["check hangs", "check kills", "check raises"],
        pytest.param(["check freezes", "check exits", "decider hangs", "decider raises"], marks=pytest.mark.soak),
        pytest.param(["decider freezes", "decider kills"], marks=pytest.mark.soak),
        pytest.param(["validator hangs", "validator kills", "validator raises"], marks=pytest.mark.soak),
        pytest.param(["fact freezes", "fact kills", "fact raises"], marks=pytest.mark.soak),
    ],
    ids=", ".join,
)
def test_a_faulty_case_goes_to_a_person_and_the_cases_around_it_are_answered(deploy, faults):
    app = deploy(FAULTY)
    run = start(app)
    send(app, "before", *faults, "after")
    assert answered_by(app, len(faults) + 2) == {"before": "s2", "after": "s2"} | dict.fromkeys(faults)
    assert sorted(review["id"] for review in app.read("reviews", len(faults))) == sorted(faults)
    assert app.read("dead") == []

    send(app, "later")
    assert answered_by(app, len(faults) + 3)["later"] == "s2"
    assert "starting it again" not in run.log.read_text()
    eventually(lambda: len(run.worker("repair-0").children()) == 1)
    assert app.audit() == {"ok": len(faults) + 3}


@pytest.mark.soak
def test_a_case_that_dispatch_cannot_unpack_either_is_a_dead_letter_and_kills_no_worker(deploy):
    app = deploy(FAULTY)
    run = start(app)
    send(app, "everywhere hangs", "after")
    assert answered_by(app, 1) == {"after": "s2"}
    assert [letter["reason"] for letter in app.read("dead", 1)] == ["it hung a part for over 4 s"]
    assert "starting it again" not in run.log.read_text()

    (app.directory / "for-good").unlink()
    run.stop()
    app.edit('text.startswith("everywhere")', "False")
    start(app)
    assert app.command("redrive").returncode == 0
    assert answered_by(app, 2)["everywhere hangs"] == "s2"


@pytest.mark.soak
def test_calls_that_never_return_leave_few_threads_and_do_not_use_up_the_slow_path(deploy):
    app = deploy(FAULTY.replace("seconds=2", "seconds=0.01"))
    run = start(app)
    worker, most = run.worker("repair-0"), []
    (first_child,) = worker.children()
    at_start = first_child.num_threads()
    app.produce(*({"id": str(number), "text": "decider hangs"} for number in range(150)))

    def decided():
        for child in worker.children():
            with suppress(psutil.NoSuchProcess):
                most.append(child.num_threads())
        return len(app.read()) == 150

    eventually(decided)
    assert set(answered_by(app, 150).values()) == {None}
    assert not first_child.is_running()
    assert max(most) <= at_start + 64 + 2 * 8
    assert len((app.directory / "calls").read_text().splitlines()) == 150  # none was refused, and none repeated


@pytest.mark.soak
def test_a_frozen_child_does_not_outlive_its_worker(deploy):
    app = deploy(FAULTY)
    run = start(app)
    (child,) = run.worker("repair-0").children()
    send(app, "decider freezes")
    eventually((app.directory / "calls").exists)
    run.worker("repair-0").kill()

    def ended():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(ended)
    assert answered_by(app, 1) == {"decider freezes": None}


@pytest.mark.soak
def test_no_case_is_blamed_when_the_apps_file_has_changed_under_its_worker(deploy):
    app = deploy(FAULTY)
    run = app.run("--partitions", "1", "--skip", "repair")
    repair = app.run("--only", "repair", state="repair")
    (child,) = repair.worker("repair-0").children()
    repair.process.send_signal(signal.SIGSTOP)  # so that it cannot start a worker with the changed file
    app.edit("text.split()", "text.rsplit()")
    child.kill()
    send(app, "innocent")
    repair.await_log("could not load the app as this worker has it")
    assert app.read() == []

    app.edit("text.rsplit()", "text.split()")
    repair.process.send_signal(signal.SIGCONT)
    assert answered_by(app, 1) == {"innocent": "s2"}
    assert "goes back to the gate" not in run.log.read_text() + repair.log.read_text()


def test_a_slow_decider_that_cannot_start_ends_the_run(deploy, capfd):
    broken = "    def warm(self):\n        raise VouchlineError('its model is missing')\n\n    def propose("
    app = deploy(FAULTY.replace("    def propose(", broken).replace("App, Budget", "App, Budget, VouchlineError"))
    assert app.command("run", "--only", "repair", "--metrics", "0").returncode == 2
    assert "its model is missing" in capfd.readouterr().err
