"""The retail guard on recorded τ-bench trajectories, and on their failure labels (both from Microsoft's AgentRx)."""

import gzip
import json
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks import DATA, report
from benchmarks.retail import CHANGES, guard_of
from vouchline.guard import Guard

FOLDER = DATA / "tau_retail"


class Step(NamedTuple):
    event: dict[str, Any]
    number: int
    """Of the message that proposes it, as the labels count."""
    refused: bool
    solved: bool


def steps(trajectory: dict[str, Any]) -> Iterator[Step]:
    """Each call has the recording up to it, so one that the guard would have stopped has still had its effect."""
    messages, session = trajectory["traj"], str(trajectory["task_id"])
    for place, message in enumerate(messages):
        for call in message.get("tool_calls") or ():
            result = next(later for later in messages[place:] if later.get("tool_call_id") == call["id"])
            event = {"id": call["id"], **call["function"], "session": session, "conversation": messages[:place]}
            yield Step(event, message["index"], result["content"].startswith("Error"), trajectory["reward"] == 1)


def recorded() -> list[Step]:
    trajectories = json.loads(gzip.decompress((FOLDER / "agentrx_trajectories.json.gz").read_bytes()))
    return [step for trajectory in trajectories for step in steps(trajectory)]


def verdicts(guard: Guard, calls: list[Step]) -> dict[str, Any]:
    counts, checks = Counter[str](), Counter[str]()
    for step in calls:
        decision = guard.decide(step.event)
        kind = "refused" if step.refused else "good" if step.solved else "unsolved"
        kind = kind if step.event["name"] in CHANGES else "other"
        stopped = decision["verdict"].value != "allow"
        counts.update({kind: 1, f"{kind}_stopped": stopped, "replayed": guard.replay(decision.trace).ok})
        if stopped and kind == "good":
            checks.update({reason.split()[0] for reason in decision["verdict"].reasons})
        if stopped and kind == "refused":  # a missing yes is not why the environment refused
            counts["by_luck"] += all(reason.startswith("confirmed ") for reason in decision["verdict"].reasons)
    return {
        "calls": len(calls),
        "replayed": counts["replayed"],
        "refused": counts["refused"],
        "refused_allowed": counts["refused"] - counts["refused_stopped"],
        "refused_stopped_only_for_a_yes": counts["by_luck"],
        "good": counts["good"],
        "good_stopped": counts["good_stopped"],
        "good_stopped_share": round(counts["good_stopped"] / counts["good"], 4),
        **{f"good_stopped_by_{check}": count for check, count in checks.most_common()},
        **{name: counts[name] for name in ("unsolved", "unsolved_stopped", "other", "other_stopped")},
    }


def failures(guard: Guard) -> dict[str, int]:
    """A stop before a failure's step may have nothing to do with it, so those at the step are counted too."""
    failed = {one["task_id"]: one for one in json.loads((FOLDER / "agentrx_failed_trajectories.json").read_text())}
    counts = Counter[str]()
    for label in json.loads((FOLDER / "agentrx_failure_labels.json").read_text()):
        calls = steps(failed[label["trajectory_id"]])
        stops = {step.number for step in calls if guard.decide(step.event)["verdict"].value != "allow"}
        for failure in label["failures"]:
            at, root = failure["step_number"], failure["failure_id"] == label["root_cause"]["failure_id"]
            for name in ("failures", "root_causes")[: 1 + root]:
                caught = any(stop <= at for stop in stops)
                counts.update({name: 1, f"{name}_caught": int(caught), f"{name}_caught_at_step": int(at in stops)})
    return dict(counts)


def timing(guard: Guard, calls: list[Step]) -> dict[str, float]:
    """Process time of each decision, made once and in the recorded order."""
    spent = []
    for step in calls:
        start = time.process_time()
        guard.decide(step.event)
        spent.append((time.process_time() - start) * 1000)
    changes = [ms for ms, step in zip(spent, calls, strict=True) if step.event["name"] in CHANGES]
    return {
        "median_ms": round(statistics.median(spent), 3),
        "p99_ms": round(statistics.quantiles(spent, n=100)[-1], 3),
        "changes_median_ms": round(statistics.median(changes), 3),
    }


def measure(confirm: bool = True) -> dict[str, Any]:
    guard, calls = guard_of(FOLDER / "tools.json", confirm), recorded()
    return verdicts(guard, calls) | failures(guard) | timing(guard, calls)


if __name__ == "__main__":
    # A task counts as solved by its final database, whether or not the agent asked for a yes.
    figures, without = measure(), measure(confirm=False)
    rows = [(name.replace("_", " "), value, without.get(name, 0)) for name, value in figures.items()]
    report([("", "all rules", "without confirm"), *rows], figures | {"without_confirm": without})
