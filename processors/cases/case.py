"""A case: one event on its way through the stages."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from vouchline.processors.cases.answers import AnswerRecord, AnswerStatus, Evidence
from vouchline.processors.cases.briefs import Brief, PackedReason, brief_of
from vouchline.processors.cases.course import Course
from vouchline.processors.cases.failures import Failure
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.processors.cases.reasons import Reasons
from vouchline.processors.cases.stored_run import StoredRun
from vouchline.processors.cases.timing import Timing
from vouchline.processors.catalog.steps import Step
from vouchline.schemas.canaries import CanaryMark
from vouchline.schemas.chain import START

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Verdict(NamedTuple):
    """A question's answer so far. The check stage sets it, and dispatch may replace it."""

    status: AnswerStatus
    value: Any
    reasons: Reasons
    """Once the case is dispatched these are plain text, with sensitive values masked."""
    allowed: list[Any] | None = None
    """For an abstention, the rulings that its failed hard checks leave to a person. None allows any."""

    def to_stored(self) -> list[Any]:
        """The form that it has in a packed case. `Verdict(*stored)` reads it back."""
        return [self.status, self.value, list(map(str, self.reasons)), self.allowed]


@dataclass(slots=True)
class RerunState:
    """What a stored case carries while it is run again. Its trial copies share it."""

    past_failures: dict[str, Failure]
    """The failures that the trace holds, by part."""
    extra_seconds: float = 0.0
    """How long past its timeout a part is waited for."""
    steered: Collection[str] = ()
    """The questions whose stored answer was refused as steered."""
    timed_out: list[str] = field(default_factory=list)
    """What ran out of time in this run and not in the stored one. If anything did, the two cannot be compared."""
    stored: StoredRun | None = None
    """Set when the run is to give the same bytes as the stored one."""


class Case:
    """The event, and everything that the stages have found out about it so far."""

    __slots__ = (
        "answers",
        "as_of",
        "awaited",
        "briefs",
        "canary",
        "course",
        "event",
        "event_id",
        "facts",
        "failed",
        "fallback_used",
        "granted",
        "head",
        "id",
        "injected_values",
        "key",
        "late",
        "model_runs",
        "origin",
        "pending_links",
        "quotes",
        "recall",
        "referred",
        "refused",
        "rerun",
        "seq",
        "time",
        "timing",
        "trace_values",
        "verdicts",
    )

    def __init__(self, id: str, event_id: str, key: str, time: int, event: bytes, facts: dict[str, Any]) -> None:
        self.id = id
        self.event_id = event_id
        self.key = key
        self.time = time
        self.event = event
        """The event's JSON."""
        self.origin: str | None = None
        """The event's topic, partition and offset, if it came from Kafka."""
        self.canary: CanaryMark | None = None
        """Set if a canary decides it."""

        self.facts = facts
        """The event's fields, and each part's result so far."""
        self.trace_values: dict[str, Any] = {}
        """Each part's result so far, as the trace records it."""
        self.failed: dict[str, Failure] = {}
        """By part, why it gave no result."""
        self.fallback_used: dict[str, str] = {}
        """By fact, the fallback that produced it."""
        self.quotes: Mapping[str, list[Evidence]] = _NOTHING
        """By part, the quotes that it gave with its value. It is replaced and never changed, as trials share it."""
        self.injected_values: dict[str, Any] = {}
        """Results, or a `Failure`, to use without calling the part: histories, and on replay all that was recorded."""
        self.as_of: Mapping[str, dict[str, Any]] = _NOTHING
        """By table or parameter, which version of it was read."""
        self.late: Sequence[str] = ()
        """The aggregates and histories in which later events of its key were counted before it."""
        self.awaited: Sequence[Any] = ()
        """The slots of aggregates that wait for its answers, each an `Awaited`."""
        self.rerun: RerunState | None = None
        """Set only when a stored case is run again."""
        self.recall: Callable[[Step, Case], Step] | None = None
        """Set only in a backtest. It may inject the result of a slow or recorded step, and gives the step to run."""
        self.timing: Timing | None = None
        """Set only when spans are asked for."""
        self.course: Course | None = None
        """None if all its questions are decided together, once, with no deadline and no retry."""
        self.granted: Mapping[str, Any] = _NOTHING
        """By question, the claim on a limit that the case has won. If it is run again, it does not claim that twice."""

        self.model_runs: dict[str, ModelRun] = {}
        """By question, for each one that a model was asked."""
        self.referred = False
        """Whether dispatch is waiting for the slow path."""
        self.refused: Sequence[str] = ()
        """For the metrics: the checks that the first proposals failed, and an entry for each rejected quote."""
        self.verdicts: dict[str, Verdict] = {}
        self.answers: dict[str, AnswerRecord] = {}
        """Empty until the case is dispatched."""
        self.briefs: Mapping[str, Brief] = _NOTHING
        """For each of those that is an abstention, what its reviewer is told."""

        self.pending_links: list[tuple[str, bytes]] = []
        """The stages that have run and are not in the hash chain yet, each with its payload."""
        self.seq = 0
        """How many links the chain has."""
        self.head = START
        """The hash of the last link."""

    def reopened(self) -> "Case":
        """A copy of a case on which no part has run yet. Running parts on the copy leaves this one alone."""
        trial = Case(self.id, self.event_id, self.key, self.time, self.event, dict(self.facts))
        trial.injected_values = dict(self.injected_values)
        return trial

    def overrule(self, question: str, verdict: Verdict) -> None:
        """Replace a question's verdict after the risk gate, and withdraw the answer if the gate accepted one."""
        self.verdicts[question] = verdict
        if run := self.model_runs.get(question):
            run.withdraw_answer()


def pack_briefs(case: Case) -> dict[str, Any]:
    """What a packed case needs for its reviews, as the reasons in it are only text."""
    briefs = {name: [*map(brief_of, verdict.reasons)] for name, verdict in case.verdicts.items()}
    packed = {
        "briefs": {name: list(brief) for name, brief in case.briefs.items()},
        "reason_briefs": {name: [one and list(one) for one in its] for name, its in briefs.items() if any(its)},
    }
    return {key: kept for key, kept in packed.items() if kept}


def unpack_briefs(case: Case, packed: Mapping[str, Any]) -> None:
    """The inverse of `pack_briefs`, for a case that has its verdicts."""
    case.briefs = {name: Brief(*brief) for name, brief in packed.get("briefs", {}).items()}
    for name, briefs in packed.get("reason_briefs", {}).items():
        reasons = case.verdicts[name].reasons
        for place, brief in enumerate(briefs):
            if brief:
                reasons[place] = PackedReason(str(reasons[place]), Brief(*brief))


def with_answers(case: Case, answers: dict[str, Any]) -> Case:
    """A trial copy of `case` with these typed answers among its facts. Running parts on it leaves `case` alone."""
    trial = copy(case)
    trial.facts = case.facts | answers
    trial.failed = dict(case.failed)
    trial.trace_values = {}
    trial.course = None
    return trial
