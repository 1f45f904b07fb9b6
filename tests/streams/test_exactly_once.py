"""No decision is lost or doubled, and no update of state either, whatever happens to workers or the broker."""

import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

import psutil
import pytest

from tests.apps import COUNTING
from tests.deployment import eventually
from vouchline.streams.local.broker import LocalBroker


class Traffic:
    """Events without a pause, on any partition, every twentieth of them twice."""

    def __init__(self, app):
        self.app, self.payers, self.repeats = app, {}, 0

    @contextmanager
    def flowing(self):
        done = threading.Event()
        thread = threading.Thread(target=self._flow, args=(done,))
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()

    def _flow(self, done):
        chance = random.Random(1)
        while not done.wait(0.02):
            first = len(self.payers)
            events = [{"id": f"e{n}", "payer": f"p{n // 500}-{chance.randrange(50)}"} for n in range(first, first + 10)]
            again = events[:1] * (first % 20 == 0)
            self.app.produce(*events, partition=chance.randrange(4))
            self.app.produce(*again, partition=chance.randrange(4))
            self.payers |= {event["id"]: event["payer"] for event in events}
            self.repeats += len(again)

    def catch_up(self):
        self.app.messages("decisions", len(self.payers) + 50)

    def assert_exactly_once(self):
        self.app.messages("decisions", len(self.payers))
        assert self.app.skips(self.repeats) == ["repeat"] * self.repeats
        decisions = self.app.read()
        assert Counter(decision["id"] for decision in decisions) == dict.fromkeys(self.payers, 1)
        counts = defaultdict(list)
        for decision in decisions:
            counts[self.payers[decision["id"]]].append(int(decision["answers"]["before"]["value"]))
        assert all(sorted(seen) == list(range(len(seen))) for seen in counts.values())
        assert self.app.read("dead") == []
        assert self.app.audit() == {"ok": len(self.payers)}


@pytest.mark.parametrize(
    "flags", [["--workers", "2"], pytest.param(["--split"], marks=pytest.mark.soak)], ids=["fused", "split"]
)
def test_through_repeated_kill_9(deploy, flags):
    app, chance = deploy(COUNTING), random.Random(2)
    run = app.run(*flags)
    with Traffic(app).flowing() as traffic:
        for kill in range(4):
            traffic.catch_up() if kill % 2 else time.sleep(chance.uniform(0.5, 2))
            victims = eventually(lambda: [w for w in run.workers() if w.status() != psutil.STATUS_ZOMBIE])
            chance.choice(victims).kill()
    traffic.assert_exactly_once()


@pytest.mark.soak
def test_when_all_is_killed_and_starts_again_with_an_empty_disk(deploy):
    app = deploy(COUNTING)
    run = app.run()
    with Traffic(app).flowing() as traffic:
        traffic.catch_up()
        run.kill()
        app.run(state="elsewhere")
        traffic.catch_up()
    traffic.assert_exactly_once()


FREEZING = COUNTING.replace(
    "    return str(",
    """    import os, pathlib, signal
    cue = pathlib.Path(__file__).with_name(f"freeze{os.getpid()}")
    if cue.exists():
        cue.unlink()
        os.kill(os.getpid(), signal.SIGSTOP)
    return str(""",
)


@pytest.mark.soak
def test_a_worker_that_froze_in_a_batch_commits_nothing_of_it_when_it_wakes(deploy):
    app = deploy(FREEZING)
    run = app.run("--workers", "2", "--stall", "200").await_log(r"partitions \d, \d\n", 2)
    with Traffic(app).flowing() as traffic:
        traffic.catch_up()
        frozen = run.workers()[0]
        (app.directory / f"freeze{frozen.pid}").touch()
        eventually(lambda: frozen.status() == psutil.STATUS_STOPPED)
        run.await_log("partitions 0, 1, 2, 3", run.log.read_text().count("partitions 0, 1, 2, 3") + 1)
        traffic.catch_up()  # the other has taken over, and decided the frozen one's batch
        frozen.resume()
        run.await_log("a transaction was aborted").await_log(r"partitions \d, \d\n", 4)
        traffic.catch_up()
    traffic.assert_exactly_once()


@pytest.mark.soak
def test_while_workers_join_and_leave(deploy):
    app = deploy(COUNTING)
    first = app.run()
    with Traffic(app).flowing() as traffic:
        traffic.catch_up()
        second = app.run("--workers", "2", state="second")
        traffic.catch_up()
        assert first.stop() == 0
        traffic.catch_up()
        app.run()
        assert second.stop() == 0
        traffic.catch_up()
    traffic.assert_exactly_once()


@pytest.mark.soak
def test_through_a_broker_that_is_killed_and_restarted(deploy, tmp_path):
    with LocalBroker(tmp_path / "kafka") as kafka:
        app = deploy(COUNTING, kafka.bootstrap)
        app.run("--workers", "2")
        with Traffic(app).flowing() as traffic:
            traffic.catch_up()
            kafka.process.kill()
            kafka.process.wait()
            kafka.start()
            traffic.catch_up()
        traffic.assert_exactly_once()
        app.close()


def test_an_audit_of_a_live_stream_finds_nothing(deploy):
    app = deploy(COUNTING)
    app.run()
    with Traffic(app).flowing() as traffic:
        traffic.catch_up()
        for _ in range(3):
            assert app.audit("verify").keys() == {"ok"}
