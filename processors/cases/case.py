"""A case: one event on its way through the stages."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from vouchline.processors.cases.answers import AnswerRecord, Status
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.schemas.chain import START


class Verdict(NamedTuple):
    """What the check stage makes of one question."""

    status: Status
    value: Any
    reasons: list[str]
    allowed: list[Any] | None = None
    """For an abstention, the rulings that its failed hard checks leave to a person. None is any."""


class Missing(NamedTuple):
    """Stands in `Case.injected_values` for a result that was not to be had."""

    why: str


class Case:
    __slots__ = (
        "answers",
        "event",
        "event_id",
        "facts",
        "failed",
        "fallback_used",
        "head",
        "id",
        "injected_values",
        "key",
        "model_runs",
        "origin",
        "past_failures",
        "pending_links",
        "referred",
        "refused",
        "seq",
        "time",
        "trace_values",
        "verdicts",
    )

    def __init__(self, id: str, event_id: str, key: str, time: int, event: bytes, facts: dict[str, Any]) -> None:
        self.id, self.event_id, self.key, self.time, self.event = id, event_id, key, time, event
        self.facts = facts
        """The event's fields, and each result so far."""
        self.trace_values: dict[str, Any] = {}
        """Each result so far, as the trace records it."""
        self.failed: dict[str, str] = {}
        """Why a part gave no result."""
        self.fallback_used: dict[str, str] = {}
        """The fallback that produced a fact."""
        self.injected_values: dict[str, Any] = {}
        """Results that are handed in, not computed: history, and on replay all that was recorded."""
        self.past_failures: dict[str, str] | None = None
        """On replay, and only then, the failures that the trace holds."""
        self.model_runs: dict[str, ModelRun] = {}
        """By question, for each one that a model was asked."""
        self.referred = False
        """Whether dispatch is waiting for the slow path."""
        self.refused: Sequence[str] = ()
        """The checks on an answer that System 1's failed."""
        self.verdicts: dict[str, Verdict] = {}
        self.answers: dict[str, AnswerRecord] = {}
        self.pending_links: list[tuple[str, bytes]] = []
        """The stages that have run and are not in the chain yet, each with its payload."""
        self.seq, self.head = 0, START
        self.origin: str | None = None
        """The event's place in Kafka, if it came from there."""

    def overrule(self, question: str, verdict: Verdict) -> None:
        """Replace an answer that has passed its gate, with all that was said of it there."""
        self.verdicts[question] = verdict
        if run := self.model_runs.get(question):
            run.withdraw_answer()


def with_answers(case: Case, answers: dict[str, Any]) -> Case:
    """A copy that has these typed answers among its facts. What is evaluated on it leaves `case` as it is."""
    trial = copy(case)
    trial.facts, trial.failed, trial.trace_values = case.facts | answers, dict(case.failed), {}
    return trial
