"""Strikes the faults, audits what is left, and exits with 1 if anything is wrong or the app does not recover."""

import shutil
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from tempfile import mkdtemp
from threading import Event
from typing import Any, NamedTuple

from benchmarks import report
from benchmarks.faults.audit import audit, settle
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.fleet import Fleet
from benchmarks.faults.striking import FAULTS, Fault, Scene, answering, schedule
from benchmarks.faults.traffic import Traffic, examples
from benchmarks.faults.waiting import failed
from tests.llm_server import LLMServer


class Struck(NamedTuple):
    fault: Fault
    began: float
    recovery: float


@contextmanager
def staged(directory: Path, rate: int, seed: int) -> Iterator[Scene]:
    cluster = Cluster(directory)
    with cluster.running(), LLMServer(answering) as llm:
        fleet = Fleet(directory, cluster.bootstrap, llm.url)
        try:
            fleet.start(examples())
            cluster.require_replication()
            yield Scene(cluster, fleet, llm, Traffic(cluster.bootstrap, rate, seed))
        finally:
            fleet.stop()


def strike_all(scene: Scene, faults: list[Fault], seed: int) -> list[Struck]:
    """Faults on the decision path come one after another. So do those beside it, at the same time."""
    stopping = Event()

    def in_turn(beside: bool) -> list[Struck]:
        chance, own = Random(f"{seed} {beside}"), [fault for fault in faults if fault.beside == beside]
        return [_strike(scene, fault, chance) for fault in own if not stopping.wait(chance.random())]

    with ThreadPoolExecutor(3) as pool:
        flowing = pool.submit(scene.traffic.flow, stopping)
        try:
            scene.recovery("slow", time.time())
            lanes = [pool.submit(in_turn, beside) for beside in (False, True)]
            return [struck for lane in as_completed(lanes) for struck in lane.result()]
        except BaseException:
            failed.set()
            raise
        finally:
            stopping.set()
            flowing.result()


def _strike(scene: Scene, fault: Fault, chance: Random) -> Struck:
    print(time.strftime("%X"), fault.name, file=sys.stderr)
    began = fault.strike(scene, chance)
    recovery = scene.recovery(fault.output, began)
    print(time.strftime("%X"), f"{fault.name}: recovered in {recovery:.1f} s", file=sys.stderr)
    return Struck(fault, began, recovery)


def figures_of(struck: list[Struck], traffic: Traffic) -> dict[str, Any]:
    """A fault is in flight if it began while a case was on its way: a slow one, for a fault of the slow path."""
    seconds = [one.recovery for one in struck]
    cases = traffic.signs["referred" if struck[0].fault.output == "slow" else "decided"]
    return {
        "count": len(struck),
        "in_flight": sum(any(case.since < one.began < case.at for case in cases) for one in struck),
        "median_s": round(median(seconds), 1),
        "worst_s": round(max(seconds), 1),
    }


def run(options: Namespace, directory: Path) -> bool:
    """Whether all is well."""
    started = time.monotonic()
    with staged(directory, options.rate, options.seed) as scene:
        kinds = [fault for fault in FAULTS if options.only in fault.name]
        struck = strike_all(scene, schedule(kinds, options.faults, Random(options.seed)), options.seed)
        settle(scene)
        counts, wrong = audit(scene)

    by_kind = {fault.name: [one for one in struck if one.fault is fault] for fault in kinds}
    recovery = {name: figures_of(own, scene.traffic) for name, own in by_kind.items() if own}
    table = [["", "count", "with cases in flight", "median s to recover", "worst"]]
    table += [[name, *row.values()] for name, row in recovery.items()]
    table += [[name.replace("_", " "), count, "", "", ""] for name, count in (counts | wrong).items()]
    faults = {"faults": len(struck), "in_flight": sum(row["in_flight"] for row in recovery.values())}
    report(table, faults | wrong | counts | {"recovery": recovery, "seconds": round(time.monotonic() - started)})
    return not any(wrong.values())


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=100, help="how many; 18 give one of each kind")
    parser.add_argument("--only", default="", metavar="WORD", help="the kinds with this in their name, such as broker")
    parser.add_argument("--rate", type=int, default=40, help="events a second")
    options = parser.parse_args()
    if not any(options.only in fault.name for fault in FAULTS):
        parser.error(f"--only {options.only} is in none of: {', '.join(fault.name for fault in FAULTS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops what it has started
    directory = Path(mkdtemp(prefix="vouchline-faults-"))
    print(f"The logs and the brokers' data are in {directory}, and stay there if the run fails.", file=sys.stderr)
    if well := run(options, directory):
        shutil.rmtree(directory)
    return not well


if __name__ == "__main__":
    sys.exit(main())
