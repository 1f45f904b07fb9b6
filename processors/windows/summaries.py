"""What one batch did, cut at window boundaries. See `summary.avsc`."""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from typing import Any, get_args
from zlib import crc32

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import spent_on
from vouchline.processors.catalog.model_inputs import kind_of
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.introspection.type_hints import NONE, members
from vouchline.processors.protocols.decider import Fault
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import clip, plain

Counts = dict[str, Any]
"""Numbers, in dicts of any depth."""

BEAT = 5000
"""How often a worker tells of its quiet partitions, unless a window is shorter."""

ANSWERERS = ("s1", "s2", "forced", "person")
ACCEPTED, OBJECTIONS = "accepted", get_args(Fault)
NUMBER, LENGTH, MISSING = "~", "length ~", "(none)"
"""A cell that starts with one of the first two stands for the numbers that round to the rest of it."""

_BOUNDS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 600_000)
LATENCIES = (*map(str, _BOUNDS), "+Inf")
_SAMPLE = 128
_EARLIEST = -50 * 10**12  # windows around an earlier time could not be written as dates
_SHORT, _BUCKETS = 32, 16


def merge(into: Counts, counts: Mapping[str, Any]) -> Counts:
    for name, count in counts.items():
        if isinstance(count, dict):
            merge(into.setdefault(name, {}), count)
        else:
            into[name] = into.get(name, 0) + count
    return into


def cell_of(option: Any) -> str:
    return MISSING if option is None else clip(str(plain(option)), 80)


def _number_cell(number: Any) -> str:
    return f"{NUMBER}{Decimal(str(number)):.2g}"


def _text_cell(text: str) -> str:
    """Free text may be personal, and a summary holds none."""
    if len(text) > _SHORT:
        return f"{LENGTH}{len(text):.1g}"
    return f"hash bucket {crc32(text.encode()) % _BUCKETS}"


def _celler(hint: Any) -> Callable[[Any], str] | None:
    given = [member for member in members(hint) if member is not NONE]
    if kind_of(hint) == "category":
        return cell_of
    if all(member in (int, float, Decimal) for member in given):
        return _number_cell
    return _text_cell if given == [str] else None


def _cells(values: Iterable[Any], cell: Callable[[Any], str]) -> dict[str, int]:
    cells: dict[str, int] = {}
    with suppress(Exception):  # a validator may have changed a field's type, and that must cost no event its decision
        for value, count in Counter(values).items():
            name = MISSING if value is None else cell(value)
            cells[name] = cells.get(name, 0) + count
    return cells


class Summarizer:
    """`unwatched` are the fields that identify or date an event, which move by their nature."""

    def __init__(self, plan: Plan, unwatched: Iterable[str | None], window: int, partitions: int) -> None:
        self.plan, self.window = plan, window
        cellers = {
            name: _celler(hint) for name, hint in plan.fields.items() if name not in {*unwatched, *plan.mask.names}
        }
        self.fields = {name: cell for name, cell in cellers.items() if cell}
        promises = {q.name: asdict(q.learning.promise) for q in plan.learned if q.learning.promise}
        self.heading: dict[str, Any] = {
            "format": FORMAT,
            "window": window,
            "partitions": partitions,
            "promises": promises,
        }


class Summary:
    """Lasts for one batch."""

    def __init__(self, summarizer: Summarizer) -> None:
        self._of = summarizer
        self._decided: list[tuple[Case, KafkaRecord]] = []
        self._strange: dict[str, str] = defaultdict(str)
        self.verdicts: list[dict[str, Any]] = []
        self.reviews = 0

    def met(self, case: Case) -> None:
        """A case has come to the gate for the first time."""
        for question, run in case.model_runs.items():
            self._strange[question] += str(run.proposal.get("strange", ""))

    def decided(self, case: Case, event: KafkaRecord) -> None:
        self._decided.append((case, event))

    def written(self, at: int) -> dict[str, Any] | None:
        """None if there is nothing to tell."""
        window, cuts, reached = self._of.window, defaultdict(list), dict[int, int]()
        for case, event in self._decided:
            time = min(max(case.time, _EARLIEST), at)  # an event dated far ahead must not close the present's windows
            cuts[time - time % window].append(case)
            if time >= reached.get(event.partition, time):
                reached[event.partition] = time
        told = {
            "reached": {str(partition): time for partition, time in reached.items()},
            "tallies": {str(start): self._tally(cases) for start, cases in cuts.items()},
            "strange": {question: digits for question, digits in self._strange.items() if digits},
            "verdicts": self.verdicts,
            "reviews": self.reviews,
            **(self._work(at) if cuts else {}),
        }
        told = {name: content for name, content in told.items() if content}
        return self._of.heading | {"at": at} | told if told else None

    def _tally(self, cases: list[Case]) -> Counts:
        sample = random.sample(cases, _SAMPLE) if len(cases) > _SAMPLE else cases
        fields = {name: _cells([case.facts[name] for case in sample], cell) for name, cell in self._of.fields.items()}
        tally: Counts = {"cases": len(cases), "by": {}, "answers": {}, "fields": fields, "gates": {}}
        for question in self._of.plan.questions:
            answers = [case.answers[question.name] for case in cases]
            by = Counter(["forced" if a["status"] == "forced" else a["by"] or "person" for a in answers])
            tally["by"][question.name], tally["answers"][question.name] = by, _mix(question, answers)
            if question.name in self._of.heading["promises"]:
                tally["gates"][question.name] = _gates(question.name, cases)
        return tally

    def _work(self, at: int) -> Counts:
        waits = [max(at - event.timestamp, 0) for _, event in self._decided]
        latency = {LATENCIES[place]: n for place, n in Counter([bisect_left(_BOUNDS, w) for w in waits]).items()}
        checks = dict.fromkeys(check.name for question in self._of.plan.questions for check in question.checks)
        failed = Counter([name for name in checks for case, _ in self._decided if case.facts.get(name) is False])
        work: Counts = {"latency": latency | {"sum": sum(waits)}, "checks": failed, "rounds": {}, "spent": {}}
        for case, _ in self._decided:
            if case.refused:
                failed.update(case.refused)
            for question, run in case.model_runs.items():
                if rounds := run.rounds:
                    results = Counter(one.objection.kind if one.objection else ACCEPTED for one in rounds)
                    merge(work, {"rounds": {question: results}, "spent": {question: asdict(spent_on(rounds))}})
        return work


def _mix(question: PlannedQuestion, answers: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    kind, values = question.type, [answer["value"] for answer in answers]
    values = values if kind.is_one_option else list(map(kind.counted_as, values))
    named = kind.options or kind.is_object or (question.learns and question.learning.promise)
    return _cells(values, cell_of if named else _text_cell)


def _gates(question: str, cases: Sequence[Case]) -> Counts:
    groups: Counts = {}
    for case in cases:
        run = case.model_runs.get(question)
        if run and run.arrival:
            stake = run.stake
            counts = {"passed": int(bool(stake)), "answered": int(bool(stake and not stake.held))}
            merge(groups, {run.arrival.group: counts | {"cases": 1, "unfamiliar": run.arrival.unfamiliar}})
    return groups
