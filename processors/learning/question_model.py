"""One learned question's deciders, with what a fit found out about them."""

import hmac
import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.execution.context import Feedback
from vouchline.processors.execution.threads import NoFreeThread, TimedOut, threads_of
from vouchline.processors.protocols.decider import (
    Decider,
    Lesson,
    Objection,
    Proposal,
    Row,
    Spent,
    Task,
    Teachable,
    in_order,
    is_remote,
    restore,
)
from vouchline.processors.protocols.proposals import (
    ProposalRecord,
    RecordedProposal,
    concur,
    lead,
    propose_safely,
    record_of,
)
from vouchline.processors.quoting.extractor_chain import Chain
from vouchline.processors.quoting.grounding import locate
from vouchline.processors.quoting.prompt_injection import STEERED, without_instructions
from vouchline.schemas.masks import MASK
from vouchline.schemas.quotes import Quote
from vouchline.schemas.values import plain, show

_GRACE = 1.0  # seconds past its allowance, for a slow decider to report what it spent


def task_of(question: PlannedQuestion, seen: Sequence[Any] = ()) -> Task:
    """`seen` are the answers in the examples. Only a `str` question takes its options from them."""
    learning = question.learning
    kind = question.type
    options = () if kind.is_object else in_order(kind.options or {*seen, *learning.meanings})
    return Task(question.name, options, question.inputs, learning.about, learning.meanings, kind, question.source)


def steadily(decider: Decider, task: Task, rows: Sequence[Row]) -> list[RecordedProposal]:
    """Where a document has instructions, the decider is asked again without them, and must say the same."""
    heard, source = propose_safely(decider, task, rows), task.source
    if source is None or isinstance(decider, Chain):  # which sees to that itself
        return heard
    for place, (row, (proposal, record)) in enumerate(zip(rows, heard, strict=True)):
        if row.get(source) and not proposal.failure and (calm := without_instructions(row[source])) != row[source]:
            (again,) = propose_safely(decider, task, [{**row, source: calm}])
            same = concur(task.kind, record, again.record) and not again.proposal.failure
            failure = None if same else Objection("steered", STEERED)
            proposal = replace(proposal, failure=failure, spent=proposal.spent + again.proposal.spent)
            heard[place] = RecordedProposal(proposal, record_of(proposal, record["by"]))
    return heard


def group_of(question: PlannedQuestion, case: Case) -> str:
    return show(plain(case.facts[question.learning.per])) if question.learning.per else ""


def evidence(record: ProposalRecord) -> tuple[str, float, list[float]]:
    """What a proposal's risk rests on: the kind of its source, its own log odds of being wrong, and features."""
    confidence = record["confidence"]
    source = f"{record['by'].partition(':')[0]}/{len(record.get('parts', ()))}/{confidence is not None}"
    odds = 0.0 if confidence is None else math.log((1.0001 - confidence) / (0.0001 + confidence))
    return source, odds, [odds, min(lead(record), 1.0)]


def risk_of(record: ProposalRecord, weights: Mapping[str, list[float]]) -> float:
    """The chance that a proposal is wrong, for an input like the examples."""
    if "failure" in record:
        return 1.0
    source, odds, features = evidence(record)
    if source not in weights:
        return 1.0
    odds += sum(weight * feature for weight, feature in zip(weights[source], [1, *features], strict=True))
    return round((1 + math.tanh(odds / 2)) / 2, 6)


def strangeness(record: ProposalRecord, risk: float) -> float:
    return float(record.get("novelty", risk))


class QuestionModel:
    """`fitted` is the question's part of an artifact. Without it, `unfit` says why."""

    def __init__(
        self, question: PlannedQuestion, fitted: dict[str, Any] | None, secret: bytes = b"", unfit: str = ""
    ) -> None:
        learning = question.learning
        self._question, self._fitted, self._secret, self.unfit = question, fitted, secret, unfit
        self.task = task_of(question, fitted["options"] if fitted else ())
        self.using = restore(learning.using, self.task, fitted["using"]) if fitted else learning.using
        self.slow = restore(learning.slow, self.task, fitted["slow"]) if fitted and learning.slow else learning.slow
        self._taught, self._lock = set[str](), threading.Lock()
        self._known, self._new_answers = self.task.options, dict[str, Any]()

    def propose(self, cases: Sequence[Case]) -> list[ProposalRecord]:
        with self._lock:
            heard = steadily(self.using, self.task, [case.trace_values[self._question.rule.name] for case in cases])
        return [self._assess(*one, case) for one, case in zip(heard, cases, strict=True)]

    def _assess(self, proposal: Proposal, record: ProposalRecord, case: Case) -> ProposalRecord:
        """The record holds all that dispatch needs of the fit, so that neither dispatch nor replay needs the model."""
        fitted = self._fitted
        # Keyed, so that whoever chooses ids cannot choose ones that escape the audit.
        record["draw"] = int.from_bytes(hmac.digest(self._secret, case.event_id.encode(), "sha256")[:3]) / 2**24
        if fitted is None:
            return record | {"unfit": self.unfit}
        risk = risk_of(record, fitted["weights"])
        record |= {"fit": fitted["version"], "risk": risk, "taught": len(self._taught or self._new_answers)}
        record["strange"] = sum(cut is not None and -strangeness(record, risk) < cut for cut in fitted["usual"])
        if (cut := fitted["cuts"][risk > fitted["sure"]]) is not None and proposal.scores:
            ranked = sorted(proposal.scores.items(), key=lambda scored: -scored[1])
            record["shortlist"] = [plain(option) for option, score in ranked if score >= cut] or [record["value"]]
        group = group_of(self._question, case)
        if policy := fitted["policies"].get(group):
            record["limit"] = policy["limit"]
            record["routes"] = policy["routes"]
            return record
        return record | {"unfit": "the examples support no promise" + f" for the group {group}" * bool(group)}

    def _posed(self, case: Case, task: Task) -> tuple[Task, Row]:
        """A service is shown no sensitive value."""
        row, mask = case.trace_values[self._question.rule.name], self._question.mask
        if not (mask.names and self.slow and is_remote(self.slow)):
            return task, row
        told = [(value, Objection(why.kind, mask.within(case.facts, why.detail))) for value, why in task.feedback]
        task, masked = replace(task, feedback=tuple(told)), mask.over(case.facts, row)
        if getattr(self.slow, "masks", False):
            return replace(task, masked=masked), row
        return task, {n: None if held == MASK and task.inputs[n] == "number" else held for n, held in masked.items()}

    def consult(self, case: Case, feedback: Feedback, allowance: Spent) -> ProposalRecord:
        assert self.slow
        slow, started = self.slow, time.monotonic()
        task, row = self._posed(case, replace(self.task, feedback=feedback, allowance=allowance))
        # The repair role's --concurrency limits how many cases ask at once, so only hung calls need a bound here.
        threads = threads_of(self._question.rule.part, f"{task.question} (slow path)", elastic=True)
        proposal: Proposal
        proposal, error = threads.run(lambda: steadily(slow, task, [row])[0].proposal, allowance.seconds + _GRACE)
        if isinstance(error, NoFreeThread):
            refused = Proposal(failure=Objection("unavailable", "its earlier calls have not returned"))
            return record_of(refused, slow.fingerprint)  # no call was made, so nothing is spent
        if isinstance(error, TimedOut):
            proposal = Proposal(failure=Objection("unavailable", f"it gave no answer in {allowance.seconds:g} s"))
        elif error:
            proposal = Proposal(failure=Objection("unavailable", str(error)))
        spent = replace(proposal.spent, calls=proposal.spent.calls or 1, seconds=round(time.monotonic() - started, 3))
        text = case.facts.get(task.source or "")
        if text and text != row[task.source or ""]:  # its offsets are those of the masked text
            moved = [Quote.at(text, *span) if (span := locate(one.text, text)) else one for one in proposal.evidence]
            proposal = replace(proposal, evidence=moved)
        return record_of(replace(proposal, spent=spent), slow.fingerprint)

    def digest(self, row: Row) -> Any:
        if not isinstance(self.using, Teachable) or row.keys() != self.task.inputs.keys():
            return None
        with self._lock:
            return self.using.digest(self.task, row)

    def teach(self, name: str, lesson: Lesson | None) -> None:
        """Raises ValueError for a lesson that the question, as it is declared now, has no use for."""
        if not self._question.learning.adapt:
            return
        if lesson and lesson.row.keys() != self.task.inputs.keys():
            raise ValueError("it has other inputs")
        with self._lock:
            # An option that only lessons brought goes with the last of them.
            replaced = self._new_answers.pop(name, None) is not None
            # With no options the answer is free text, and stays so.
            kind = self._question.type
            if lesson and kind.taught(kind.read(lesson.answer)) not in self._known and self._known:
                self._new_answers[name] = lesson.answer
            if replaced or (lesson and lesson.answer not in self.task.options):
                self.task = task_of(self._question, [*self._known, *self._new_answers.values()])
            if isinstance(self.using, Teachable):
                self.using.teach(self.task, {name: lesson})
                (self._taught.add if lesson else self._taught.discard)(name)
