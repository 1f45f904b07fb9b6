"""A stream through the engine and its windows, with labels that come late."""

import heapq
import random
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.loop import Loop
from benchmarks.shifts import DELAY
from vouchline import App
from vouchline.deciders import Head, Task

BATCH = 40


class RigidHead(Head):
    """Takes the same fit as a `Head`, and lets nothing fade."""

    def restore(self, task: Task, state: dict[str, Any]) -> Any:
        return super().restore(task, state | {"fading": None})


class Outcome(NamedTuple):
    answers: list[Any]
    """None where a person got the case."""
    stops: int
    resumptions: int


def run_stream(
    app: App,
    question: str,
    events: Sequence[Mapping[str, Any]],
    labels: Sequence[Any],
    given: str,
    obeying: bool = True,
) -> Outcome:
    """Labels are `given` for "none" of the events, for those of "reviews" (audits included), or for "all"."""
    loop, answers, late, chance = Loop(app, apart=1000, obeying=obeying), [], [], random.Random(0)
    for start in range(0, len(events), BATCH):
        while late and late[0][0] <= start:
            loop.label(*heapq.heappop(late)[1:])
        for place, decision in enumerate(loop.decide(events[start : start + BATCH]), start):
            answers.append(decision[question].value)
            if given == "all" or (given == "reviews" and decision.id in loop.reviewed):
                heapq.heappush(late, (place + chance.randint(*DELAY), decision.id, question, labels[place]))
    stopped = [obeying and record["state"] == "stopped" for record in loop.published["calibration"]]
    changes = list(pairwise([False, *stopped]))
    return Outcome(answers, changes.count((False, True)), changes.count((True, False)))


def score(answers: Sequence[Any], truths: Sequence[Any]) -> tuple[float, float]:
    """The share that was answered alone, and the share of those that was wrong."""
    wrong = [answer != truth for answer, truth in zip(answers, truths, strict=True) if answer is not None]
    return round(len(wrong) / len(answers), 4), round(sum(wrong) / max(len(wrong), 1), 4)


def by_thousand(answers: Sequence[Any], truths: Sequence[Any]) -> list[tuple[float, float]]:
    """The score of each whole thousand."""
    return [score(answers[at - 1000 : at], truths[at - 1000 : at]) for at in range(1000, len(answers) + 1, 1000)]


def cell(answered: float, wrong: float) -> str:
    return f"{100 * answered:.0f} / {100 * wrong:.1f}"
