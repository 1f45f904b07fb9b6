"""What the faults have left, as the independent reader sees it, and as `verify` and `replay` do."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import duckdb

from benchmarks.faults import reader
from benchmarks.faults.fleet import Fleet
from benchmarks.faults.striking import Scene
from benchmarks.faults.waiting import until


def settle(scene: Scene) -> None:
    """Give the roles time for what is in flight, and stop them. What is still missing then, the audit counts."""

    def complete() -> bool:
        topics = reader.read(scene.cluster.bootstrap, "desk")
        missing = any(lost for lost, _ in reader.lost_and_doubled(topics).values())
        return not (missing or reader.miswindowed(topics) or reader.misnotarised(topics))

    def stored() -> bool:
        with suppress(duckdb.IOException):  # the sink has it open
            return not reader.store_differences(final, scene.fleet.store)
        return False

    with suppress(TimeoutError):
        until(complete, "the last outcomes", 3)
    scene.fleet.stop(but_the_sink=True)
    final = reader.read(scene.cluster.bootstrap, "desk")
    with suppress(TimeoutError):
        until(stored, "the sink's last load", 3)
    scene.fleet.stop()


def audit(scene: Scene) -> tuple[dict[str, int], dict[str, int]]:
    """The counts of what there is, and of what is wrong."""
    fleet, bootstrap = scene.fleet, scene.cluster.bootstrap
    with ThreadPoolExecutor(2) as pool:
        verifying = pool.submit(_summary, fleet, "verify", [*fleet.catalogs.values()][-1])
        replays = {version: pool.submit(_summary, fleet, "replay", at) for version, at in fleet.catalogs.items()}
        topics, written = reader.read(bootstrap, "desk"), reader.read(bootstrap, "desk", "read_uncommitted")
    verified, gaps = verifying.result(), reader.lost_and_doubled(topics).values()
    firsts = [decision for record in topics["decisions"] if not (decision := json.loads(record.value))["revision"]]
    versions, by = Counter(one["version"][:12] for one in firsts), Counter(_by(one, "when") for one in firsts)
    replayed = {version: replay.result()["statuses"].get("ok", 0) for version, replay in replays.items()}
    dropped = sum(max(sent - len(topics[short]), 0) for short, sent in scene.traffic.acknowledged.items())
    counts = {
        "decisions": len(firsts),
        "under_the_promise": sum(_by(one, "team") == "s1" for one in firsts),
        "by_the_llm": by["s2"],
        "left_by_the_llm": by[None],
        "revisions": len(topics["decisions"]) - len(firsts),
        "labels": len(topics["_joined"]),
        "catalogs": len(versions),
        "llm_calls_repeated": len(scene.llm.requests) - len({request.text for request in scene.llm.requests}),
        "decisions_rolled_back": len(written["decisions"]) - len(topics["decisions"]),
        "links_rolled_back": len(reader.links(written)) - len(reader.links(topics)),
    }
    return counts, {
        "lost": sum(lost for lost, _ in gaps) + dropped,
        "doubled": sum(doubled for _, doubled in gaps),
        "dead_letters": len(topics["dead"]) - len(reader.lost_rulings(topics)),
        "miscounted_histories": reader.miscounted(topics, "customer", "before"),
        "miswindowed_cases": reader.miswindowed(topics),
        "broken_chains": len(reader.broken_chains(topics)),
        "misnotarised_links": reader.misnotarised(topics),
        "store_differences": reader.store_differences(topics, fleet.store),
        "verify_findings": verified["findings"] + abs(len(firsts) - verified["signed"]),
        "not_replayed": sum(abs(cases - replayed.get(version, 0)) for version, cases in versions.items()),
    }


def _by(decision: dict[str, Any], question: str) -> str | None:
    return decision["answers"][question]["by"]


def _summary(fleet: Fleet, command: str, address: str) -> dict[str, Any]:
    """`replay` calls a case ok only under the catalog that decided it."""
    done = fleet.vouchline(command, address, "--json")
    assert done.returncode in (0, 1), done.stderr
    *findings, summary = done.stdout.splitlines()
    return json.loads(summary) | {"findings": len(findings)}
