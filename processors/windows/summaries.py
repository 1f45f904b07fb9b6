"""Summing up one batch for the windows role, with counts for each window of event time. See `summary.avsc`."""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from typing import Any, get_args
from zlib import crc32

from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import FailureKind
from vouchline.processors.cases.model_runs import spent_on
from vouchline.processors.cases.themes import LARGE, ThemeMark
from vouchline.processors.catalog.model_inputs import kind_of
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.introspection.type_hints import NONE, members
from vouchline.processors.protocols.decider import Fault
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.risk.joint import terms_of
from vouchline.schemas.canaries import CanaryMark
from vouchline.schemas.chain import partition_of
from vouchline.schemas.field_paths import hint_at, root_of, value_at
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import clip, plain

Counts = dict[str, Any]
"""Counts by name, in dicts of any depth."""

BEAT = 5000
"""How often, in milliseconds, a worker reports its idle partitions, unless a window is shorter."""

ANSWERERS = ("s1", "s2", "forced", "person")
DEFAULT_RESULTS = ("given", "refused")
ACCEPTED = "accepted"
OBJECTIONS = get_args(Fault)
"""With `ACCEPTED`, how a round of the slow path can end."""

# Values are counted in histograms, whose bins are called cells.
NUMBER = "~"
"""The prefix of a cell for the numbers that round to the rest of its name."""
LENGTH = "length ~"
"""The same, for the lengths of long texts."""
MISSING = "(none)"
TIMEOUT = "(timeout)"
"""The cell of a default. Under its own value it could hide that a model answers less often."""

_LATENCY_BOUNDS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 600_000)
LATENCIES = (*map(str, _LATENCY_BOUNDS), "+Inf")
_SAMPLE = 128  # how many cases of a batch and window have their fields counted
_EARLIEST = -50 * 10**12  # windows around an earlier time could not be written as dates
_SHORT_TEXT = 32
_HASH_BUCKETS = 16


def merge(into: Counts, counts: Mapping[str, Any]) -> Counts:
    """Add `counts` to `into`, and return that."""
    for name, count in counts.items():
        if isinstance(count, dict):
            merge(into.setdefault(name, {}), count)
        else:
            into[name] = into.get(name, 0) + count
    return into


def cell_of(option: Any) -> str:
    """The cell of one option."""
    return MISSING if option is None else clip(str(plain(option)), 80)


def _number_cell(number: Any) -> str:
    return f"{NUMBER}{Decimal(str(number)):.2g}"


def _text_cell(text: str) -> str:
    """Free text may be personal, so it is counted by its hash if it is short, and otherwise by its length."""
    if len(text) > _SHORT_TEXT:
        return f"{LENGTH}{len(text):.1g}"
    return f"hash bucket {crc32(text.encode()) % _HASH_BUCKETS}"


def _cell_function(hint: Any) -> Callable[[Any], str] | None:
    """The function that gives the cell of a value of this type, or None if such values are not counted."""
    given = [member for member in members(hint) if member is not NONE]
    if kind_of(hint) == "category":
        return cell_of
    if all(member in (int, float, Decimal) for member in given):
        return _number_cell
    return _text_cell if given == [str] else None


def _histogram(values: Iterable[Any], cell: Callable[[Any], str]) -> dict[str, int]:
    cells: dict[str, int] = {}
    with suppress(Exception):  # a validator may have changed a field's type, and that must cost no event its decision
        for value, count in Counter(values).items():
            name = MISSING if value is None else cell(value)
            cells[name] = cells.get(name, 0) + count
    return cells


class Summarizer:
    """What all of an app's summaries share.

    `unwatched` are the fields that identify or date an event, whose values are expected to drift. `partitions`
    counts those of the events, or those of the cases in an app with aggregates or histories.
    """

    def __init__(self, plan: Plan, unwatched: Iterable[str | None], window: int, partitions: int) -> None:
        self.plan = plan
        self.window = window
        self.is_ordered = bool(plan.series)
        self._unwatched = skipped = set(unwatched)
        self.fields: dict[str, Callable[[Any], str]] = {}
        """The fields that are watched for drift, each with the function that gives a value's cell."""
        # Of the nested fields, those that the app names.
        named = [path for step in plan.steps.values() for path in step.part.looks_at if root_of(path) in plan.fields]
        for name in (*plan.fields, *named):
            if name in skipped or plan.mask.hides_all_of(name):
                continue
            if cell := _cell_function(hint_at(plan.fields, name)):
                self.fields[name] = cell
        terms = {one.name: terms_of(one.learning.promise) for one in plan.learned if one.learning.promise}
        promises = {name: {"kind": one.kind, "limit": one.limit} for name, (one, *_) in terms.items() if one.is_plain}
        self.heading: dict[str, Any] = {
            "format": FORMAT,
            "window": window,
            "partitions": partitions,
            "promises": promises,
        }
        """What every summary starts with."""
        for name, its_terms in terms.items():
            firsts = [plan.renames.first_term(name, term) for term in its_terms if not term.is_plain]
            if watched := [{"name": term.name, "kind": term.kind, "limit": term.limit} for term in firsts]:
                self.heading.setdefault("terms", {})[name] = watched
        if renamed := {name: plan.renames.first_question(name) for name in terms if name in plan.renames.questions}:
            self.heading["was"] = renamed

    def add_canary(self, plan: Plan, mark: CanaryMark) -> "Summarizer":
        """The summarizer of a canary's cases. Labels count towards the promises of both, whichever summary has them."""
        canary = Summarizer(plan, self._unwatched, self.window, self.heading["partitions"])
        self.heading["promises"] |= canary.heading["promises"]
        if "terms" in canary.heading:
            self.heading["terms"] = self.heading.get("terms", {}) | canary.heading["terms"]
        canary.heading, canary.is_ordered = self.heading | {"canary": mark}, self.is_ordered
        return canary


class Summary:
    """Collects what happens in one batch."""

    def __init__(self, summarizer: Summarizer) -> None:
        self._summarizer = summarizer
        self._decided: list[tuple[Case, KafkaRecord]] = []
        self._strange: dict[str, str] = defaultdict(str)
        """By question, a digit for each case in turn: how unusual its input is."""
        self.verdicts: list[dict[str, Any]] = []
        """For each first label on an answer that a risk gate passed, whether the answer was wrong."""
        self.reviews = 0
        """The change in the number of open reviews."""
        self.overdue = 0
        """The same for those that are overdue."""
        self.later_runs: list[Case] = []
        """The cases that have been through the stages again. They are in no window."""
        self.retries = Counter[str]()
        """By part, how often a case was parked for it."""

    def met(self, question: str, proposal: ProposalRecord) -> None:
        """Note a proposal that has reached the risk gate for the first time."""
        self._strange[question] += str(proposal.get("strange", ""))

    def decided(self, case: Case, event: KafkaRecord) -> None:
        """Note a decided case, with the record that its event came in."""
        self._decided.append((case, event))

    def written(self, at: int) -> dict[str, Any] | None:
        """The record for the summaries topic, or None if nothing has happened."""
        window = self._summarizer.window
        by_window: dict[int, list[Case]] = defaultdict(list)
        reached: dict[int, int] = {}  # the latest event time on each partition
        is_ordered = self._summarizer.is_ordered
        for case, event in self._decided:
            time = case.time
            if not _EARLIEST <= time <= at:  # an event dated far ahead must not close the present's windows
                time = min(max(time, _EARLIEST), at)
            by_window[time - time % window].append(case)
            partition = partition_of(case.id) if is_ordered else event.partition
            if time >= reached.get(partition, time):
                reached[partition] = time
        sections = {
            "reached": {str(partition): time for partition, time in reached.items()},
            "tallies": {str(start): self._tally(cases) for start, cases in by_window.items()},
            "strange": {question: digits for question, digits in self._strange.items() if digits},
            "themes": self._large_themes(),
            "verdicts": self.verdicts,
            "reviews": self.reviews,
            "overdue": self.overdue,
            "retries": self.retries,
            "later_gates": self._later_gates(),
            "joint_gates": self._joint_gates(),
        }
        if self._decided:
            sections["latency"] = self._latency(at)
        sections |= self._work()
        if is_ordered:
            sections |= self._shortfalls()
        sections = {name: content for name, content in sections.items() if content}
        return self._summarizer.heading | {"at": at} | sections if sections else None

    def _tally(self, cases: list[Case]) -> Counts:
        """The counts of one window: who answered, with what, and the values of the watched fields."""
        summarizer = self._summarizer
        sample = random.sample(cases, _SAMPLE) if len(cases) > _SAMPLE else cases
        fields = {name: _histogram(_values_of(name, sample), cell) for name, cell in summarizer.fields.items()}
        tally: Counts = {"cases": len(cases), "by": {}, "answers": {}, "fields": fields, "gates": {}}
        for question in summarizer.plan.questions:
            name = question.name
            answers = [case.answers[name] for case in cases if name in case.answers]
            answerers = ["forced" if one["status"] == "forced" else (one["by"] or "person") for one in answers]
            tally["by"][name] = Counter(answerers)
            tally["answers"][name] = _answer_histogram(question, answers)
            if name in summarizer.heading["promises"]:
                tally["gates"][name] = _gate_counts(name, cases)
        return tally

    def _large_themes(self) -> dict[str, list[ThemeMark]]:
        """By question, each large theme that a case has joined."""
        themes: dict[str, dict[str, ThemeMark]] = defaultdict(dict)
        for case, _ in self._decided if self._summarizer.heading["promises"] else ():
            for question, run in case.model_runs.items():
                if run.theme and run.theme["size"] >= LARGE:
                    themes[question][run.theme["id"]] = run.theme
        return {question: list(marks.values()) for question, marks in themes.items()}

    def _later_gates(self) -> Counts:
        """What the gates did for revisions. Labels judge those answers too, so the promise must count them.

        A case that a model was asked about before has been counted, so it counts again only if it passes.
        """
        gates = {}
        for name in self._summarizer.heading["promises"]:
            cases = [case for case in self.later_runs if _is_news_to_gate(name, case)]
            if counts := _gate_counts(name, cases):
                gates[name] = counts
        return gates

    def _joint_gates(self) -> Counts:
        """The same for the questions with `max_missed` or a weight, for first decisions too. No window needs these."""
        gates = {}
        for name in self._summarizer.heading.get("terms", ()):
            later = [case for case in self.later_runs if _is_news_to_gate(name, case)]
            if counts := _joint_counts(name, [*(case for case, _ in self._decided), *later]):
                gates[name] = counts
        return gates

    def _shortfalls(self) -> Counts:
        """How many events came late, and by aggregate or history, how many cases found it incomplete."""
        plan = self._summarizer.plan
        incomplete = Counter(
            name
            for case, _ in self._decided
            for name, failure in case.failed.items()
            if failure.kind is FailureKind.INCOMPLETE and plan.steps[name].part.kind in ("aggregate", "history")
        )
        return {"late_events": sum(1 for case, _ in self._decided if case.late), "incomplete": incomplete}

    def _latency(self, at: int) -> Counts:
        waits = [at - event.timestamp if event.timestamp < at else 0 for _, event in self._decided]
        buckets = Counter([bisect_left(_LATENCY_BOUNDS, wait) for wait in waits])
        return {LATENCIES[bucket]: count for bucket, count in buckets.items()} | {"sum": sum(waits)}

    def _work(self) -> Counts:
        """The counts that belong to no window: failed checks, defaults, and the slow path's rounds and costs."""
        cases = [case for case, _ in self._decided] + self.later_runs
        # A run that only tries a default meets the checks that were counted when its question was opened.
        checked = [case for case in cases if not (case.course and "timeouts" in case.course.cause)]
        questions = self._summarizer.plan.questions
        checks = dict.fromkeys(check.name for question in questions for check in question.checks)
        failed = Counter([name for name in checks for case in checked if case.facts.get(name) is False])
        work: Counts = {"checks": failed, "defaults": {}, "rounds": {}, "spent": {}}
        for case in cases:
            for question in case.course.timed_out if case.course else ():
                result = "given" if case.answers[question]["by"] == "timeout" else "refused"
                merge(work["defaults"], {question: {result: 1}})
            if case.refused:
                failed.update(case.refused)
            for question, run in case.model_runs.items():
                if run.rounds:
                    results = Counter(one.objection.kind if one.objection else ACCEPTED for one in run.rounds)
                    merge(work, {"rounds": {question: results}, "spent": {question: asdict(spent_on(run.rounds))}})
        return work


def _is_news_to_gate(question: str, case: Case) -> bool:
    assert case.course
    assert case.course.revises
    run = case.model_runs.get(question)
    return bool(run and (run.stake or question not in case.course.revises.get("proposed", ())))


def _values_of(field: str, cases: Sequence[Case]) -> list[Any]:
    if "." in field:  # its part does not run in a case that a hard check has settled
        return [value_at(case.facts, field) for case in cases]
    return [case.facts[field] for case in cases]


def _answer_histogram(question: PlannedQuestion, answers: Sequence[AnswerRecord]) -> dict[str, int]:
    """Answers are counted by name, unless they are free text, which may be personal."""
    kind = question.type
    values = [answer["value"] for answer in answers if answer["by"] != "timeout"]
    if not kind.is_one_option:
        values = list(map(kind.counted_as, values))
    by_name = kind.options or kind.is_object or (question.learns and question.learning.promise)
    cells = _histogram(values, cell_of if by_name else _text_cell)
    if defaults := len(answers) - len(values):
        cells[TIMEOUT] = defaults
    return cells


def _gate_counts(question: str, cases: Sequence[Case]) -> Counts:
    """By group, how many cases reached the risk gate, passed it, and were then answered."""
    groups: Counts = {}
    for case in cases:
        run = case.model_runs.get(question)
        if run and run.arrival:
            answered = run.stake is not None and not run.stake.held
            counts = {
                "passed": int(run.stake is not None),
                "answered": int(answered),
                "cases": 1,
                "unfamiliar": run.arrival.unfamiliar,
            }
            merge(groups, {run.arrival.group: counts})
    return groups


def _joint_counts(question: str, cases: Sequence[Case]) -> Counts:
    """By group, the number and the weight of the cases that reached the risk gate, and of those that were answered."""
    groups: Counts = {}
    for case in cases:
        run = case.model_runs.get(question)
        if run and run.arrival and run.joint and case.verdicts[question].status != "forced":
            answered = run.stake is not None and not run.stake.held
            weight = run.joint["weight"]
            counts = {
                "cases": 1,
                "answered": int(answered),
                "drawn": int(answered and "audit" in (run.review or ())),
                "unfamiliar": run.arrival.unfamiliar,
                "weight": weight,
                "answered_weight": weight if answered else 0,
                "exposed": {term: weight for term, used in run.joint["used"].items() if answered and used},
            }
            merge(groups, {run.arrival.group: counts})
    return groups
