"""The figures of a review team: its backlog, its waiting times, and each reviewer's work."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain, pairwise

from vouchline.schemas.values import iso, now
from vouchline.serving.backend.review_filter import Traits
from vouchline.serving.backend.review_queue import Ages
from vouchline.serving.backend.scratch import JsonRecord
from vouchline.serving.backend.team_records import FIGURES, Work
from vouchline.serving.queue import with_titles
from vouchline.serving.service import Service

AGES = (3600, 86_400, 604_800)
"""The seconds at which open reviews are divided by age."""


@dataclass
class _Backlog:
    """Numbers of open reviews."""

    open: int = 0
    overdue: int = 0
    approval: int = 0
    oldest: str | None = None
    older: list[int] = field(default_factory=lambda: [0] * len(AGES))
    """How many have reached each of the `AGES`."""

    def add(self, ages: Ages, questions: list[Traits]) -> None:
        self.open += ages.reviews
        self.overdue += ages.reviews if ages.sort.overdue else 0
        self.approval += ages.reviews if any(one.approval for one in questions) else 0
        self.oldest = min(self.oldest or ages.oldest, ages.oldest)
        self.older = [ours + more for ours, more in zip(self.older, ages.older, strict=True)]

    def to_json(self) -> JsonRecord:
        by_age = [reached - passed for reached, passed in pairwise([self.open, *self.older, 0])]
        counts = {"open": self.open, "overdue": self.overdue, "approval": self.approval}
        return counts | {"oldest": self.oldest, "by_age": by_age}


def team(service: Service, days: float) -> JsonRecord:
    """The backlog now, and the work of the last `days`."""
    at, work = now(), Work()
    since = iso(at - round(days * 86_400_000))
    problems = [backend.unready() or backend.on_demand.read_labels() for backend in service.reviewed]
    for backend in service.reviewed:
        backend.index.team.add_work(work, since)
    people = sorted(work.by_person.items(), key=lambda one: (-one[1]["rulings"], one[0] or ""))
    return {
        "at": iso(at),
        "since": since,
        "complete_since": max(backend.index.team.complete_since for backend in service.reviewed) or None,
        "problem": next(filter(None, problems), None),
        "backlog": _backlog(service, at),
        "total": _figures(sum(work.by_question.values(), Counter())) | _waits([*chain(*work.waits.values())]),
        "questions": [
            {"question": name} | _figures(counts) | _waits(work.waits[name])
            for name, counts in sorted(work.by_question.items())
        ],
        "reviewers": [{"name": name} | _figures(counts) for name, counts in people],
    }


def _backlog(service: Service, at: int) -> JsonRecord:
    whole, by_question, by_cause = (
        _Backlog(),
        defaultdict[str, _Backlog](_Backlog),
        defaultdict[str, _Backlog](_Backlog),
    )
    for backend in service.reviewed:
        for ages in backend.index.queue.ages([iso(at - 1000 * seconds) for seconds in AGES]):
            questions = ages.sort.questions
            whole.add(ages, list(questions))
            for one in questions:
                by_question[one.question].add(ages, [one])
            for cause in {one.cause for one in questions}:
                by_cause[cause].add(ages, [one for one in questions if one.cause == cause])
    return whole.to_json() | {
        "ages": list(AGES),
        "questions": _largest_first("question", by_question),
        "causes": with_titles(_largest_first("cause", by_cause)),
    }


def _largest_first(key: str, parts: dict[str, _Backlog]) -> list[JsonRecord]:
    return [{key: name} | parts[name].to_json() for name in sorted(parts, key=lambda name: (-parts[name].open, name))]


def _figures(counts: Counter[str]) -> JsonRecord:
    return {name: counts[name] for name in FIGURES}


def _waits(seconds: list[float]) -> JsonRecord:
    """Each percentile is the shortest wait that so many did not exceed."""
    seconds = sorted(seconds)

    def percentile(percent: int) -> float | None:
        return round(seconds[math.ceil(percent * len(seconds) / 100) - 1], 3) if seconds else None

    return {"timed": len(seconds), "median": percentile(50), "p90": percentile(90)}
