"""The kinds of fault, how each is struck, and when the app has recovered from it."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

import duckdb
import psutil

from benchmarks.faults.cluster import Cluster
from benchmarks.faults.fleet import Fleet
from benchmarks.faults.traffic import PARTITIONS, Traffic
from benchmarks.faults.waiting import until
from tests.llm_server import HANG, LLMServer, Reply, Request, answer

_BRIEF, _PAST_THE_SESSION = 3, 12
_BESIDE = ("windows", "sink", "notary")


def answering(_request: Request) -> Reply:
    return answer("now", 0.95, delay=0.3)


@dataclass(frozen=True)
class Scene:
    cluster: Cluster
    fleet: Fleet
    llm: LLMServer
    traffic: Traffic

    def recovery(self, output: str, struck: float) -> float:
        """Seconds until `output` has come, on every partition, for something that began after the fault."""
        if output == "sink":
            return until(lambda: self._stored_since(struck), "the sink", 0.5) - struck
        output = [*self.fleet.catalogs][-1] if output == "newest" else output

        def first_on_all() -> float | None:
            firsts = {sign.partition: sign.at for sign in self.traffic.signs[output][::-1] if sign.since > struck}
            return max(firsts.values()) if len(firsts) == (1 if output == "windows" else PARTITIONS) else None

        return until(first_on_all, f"output of {output}", 0.2) - struck

    def _stored_since(self, struck: float) -> float | None:
        with suppress(duckdb.IOException), duckdb.connect(self.fleet.store, read_only=True) as store:
            if store.execute("select 1 from decisions where epoch(decided_at) > ? limit 1", [struck]).fetchall():
                return time.time()
        return None


class Fault(NamedTuple):
    name: str
    share: int
    """Of a hundred faults."""
    output: str
    """What shows that the app has recovered."""
    strike: Callable[[Scene, Random], float]
    """It returns when the fault is over, with the time at which it began."""

    @property
    def beside(self) -> bool:
        """Whether it is off the decision path."""
        return self.output in _BESIDE


def _kill(role: str, scene: Scene, chance: Random) -> float:
    scene.fleet.worker(role, chance).kill()
    return time.time()


def _freeze(role: str, seconds: float, scene: Scene, chance: Random) -> float:
    (worker := scene.fleet.worker(role, chance)).suspend()
    struck = time.time()
    time.sleep(seconds)
    with suppress(psutil.NoSuchProcess):  # a deploy has replaced it
        worker.resume()
    return struck


def _kill_broker(scene: Scene, chance: Random) -> float:
    """It comes back before or after the cluster has missed it."""
    scene.cluster.kill(broker := chance.choice(scene.cluster.brokers))
    struck = time.time()
    time.sleep(chance.uniform(0, 5))
    broker.start()
    scene.cluster.await_whole()
    return struck


def _hang(scene: Scene, _chance: Random) -> float:
    """From the first call that hangs. No such call is ever answered."""
    hung = []
    scene.llm.script = lambda _: hung.append(time.time()) or HANG
    until(lambda: hung, "a call to the LLM")
    time.sleep(_BRIEF)
    scene.llm.script = answering
    return hung[0]


def _deploy(scene: Scene, _chance: Random) -> float:
    struck = time.time()
    scene.fleet.deploy()
    return struck


def _of_role(role: str, output: str, killed: int, briefly: int, long: int) -> Iterable[Fault]:
    yield Fault(f"{role} killed", killed, output, partial(_kill, role))
    for seconds, share in ((_BRIEF, briefly), (_PAST_THE_SESSION, long)):
        yield Fault(f"{role} frozen {seconds} s", share, output, partial(_freeze, role, seconds))


FAULTS = [
    Fault("broker killed", 8, "fast", _kill_broker),
    Fault("rolling deploy", 2, "newest", _deploy),
    Fault(f"LLM hanging {_BRIEF} s", 5, "slow", _hang),
    *_of_role("pipeline", "fast", 16, 6, 4),
    *_of_role("repair", "slow", 6, 3, 2),
    *(fault for role in _BESIDE for fault in _of_role(role, role, 10, 4, 2)),
]


def schedule(kinds: list[Fault], count: int, chance: Random) -> list[Fault]:
    """Each kind comes once before any comes twice, and then all by their shares."""
    turns = [(turn / fault.share, fault) for fault in kinds for turn in range(count)]
    return chance.sample([fault for _, fault in sorted(turns, key=lambda turn: turn[0])[:count]], count)
