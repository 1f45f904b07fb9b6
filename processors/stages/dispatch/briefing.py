"""What a reviewer is told of a question that is left open: why, and which answers the models had in mind."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import isclose
from typing import Any

from vouchline.processors.cases.briefs import DISAGREEMENT, UNFAMILIAR, Brief, brief_of, leading, missing_facts
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.cases.model_runs import Answerer, Candidate, ModelRun
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.protocols.proposals import NEAR_TIE, ProposalRecord, failure_of, is_field
from vouchline.schemas.answers import AnswerType

_MOST_CANDIDATES = 6
_NOT_READ = Failure(FailureKind.ABSTAINED, message="it could not be read from the text")


def brief_for(plan: Plan, question: PlannedQuestion, case: Case) -> Brief:
    """For an abstention whose reasons have not been turned into text yet. It is masked as they will be."""
    briefs = [*filter(None, map(brief_of, case.verdicts[question.name].reasons))]
    missing = _root_failures(plan, question, case) if case.failed else {}
    if missing and any(brief.cause == "missing_fact" for brief in briefs):
        briefs.insert(0, missing_facts(missing))
    brief = leading(briefs)
    if run := case.model_runs.get(question.name):
        brief = _in_view_of(run, question.type, brief)
    summary = plan.mask.in_value(case.facts, brief.summary) if plan.mask.names else brief.summary
    return Brief(brief.cause, summary, brief.missing or list(missing))


def _root_failures(plan: Plan, question: PlannedQuestion, case: Case) -> dict[str, Failure]:
    """The facts that the question went without, each followed back to those that failed first."""
    found: dict[str, Failure] = {}
    read_into = {one.reading: name for name, one in plan.extractions.items()}
    own, seen = question.parts, set[str]()
    names = [*own, *question.extra_inputs]
    for name in names:  # it grows
        if name in seen or name in case.facts or name not in case.failed:
            continue
        seen.add(name)
        if case.failed[name].kind is FailureKind.LACKS_INPUT and name in plan.steps:
            names += plan.steps[name].reads
        elif name in read_into or name in plan.extractions:
            found[read_into.get(name, name)] = _NOT_READ
        elif name not in own:
            found[name] = case.failed[name]
    return found


def _in_view_of(run: ModelRun, kind: AnswerType, brief: Brief) -> Brief:
    """The reasons say only that no model was sure. The proposals may show why."""
    if brief.cause in ("unsure", "near_tie") and (run.theme or run.proposal.get("novelty", 0) > 1):
        return UNFAMILIAR
    candidates = run.review["candidates"] if run.review else []
    if run.rounds and run.rounds[-1].objection and "failure" not in run.rounds[-1].proposal:
        candidates = [one for one in candidates if one["by"] == "s1"]  # a check has refused the slow path's answer
    return DISAGREEMENT if brief.cause in ("unsure", "no_model") and len(_distinct(kind, candidates)) > 1 else brief


def candidates_of(kind: AnswerType, run: ModelRun) -> list[Candidate]:
    """What System 1 and the slow path proposed, and then the answers that those narrowly beat or disagreed with."""
    proposals: dict[Answerer, ProposalRecord] = {"s1": run.proposal}
    if run.rounds:
        proposals["s2"] = run.rounds[-1].proposal
    proposed = [_candidate(by, proposal) for by, proposal in proposals.items() if "failure" not in proposal]
    if proposed and (kind.is_object or kind.is_composite):  # a reviewer starts from the last, and changes it
        return proposed
    rivals = (rival for by, proposal in proposals.items() for rival in _rivals(kind, by, proposal))
    others = [one for one in _distinct(kind, [*proposed, *rivals]) if one not in proposed]
    return [*proposed, *others][:_MOST_CANDIDATES]


def _rivals(kind: AnswerType, by: Answerer, proposal: ProposalRecord) -> Iterator[Candidate]:
    scores = proposal.get("scores", [])
    if len(scores) > 1 and scores[0][1] - scores[1][1] < NEAR_TIE:
        is_a_chance = isclose(scores[0][1], proposal["confidence"] or 0, abs_tol=1e-3)  # or the scales differ
        for value, score in scores:
            if scores[0][1] - score < NEAR_TIE:
                yield Candidate(by=by, value=value, confidence=score if is_a_chance else None)
    members = _distinct(kind, (_candidate(by, member) for member in _members(proposal)))
    if len(members) > 1:
        yield from members


def _members(proposal: ProposalRecord) -> Iterator[ProposalRecord]:
    """The answers of an ensemble's models, or of a model's samples. None is offered if instructions swayed it."""
    failure = failure_of(proposal)
    for part in () if failure and failure.kind == "steered" else proposal.get("parts", ()):
        if "failure" in part:
            yield from _members(part)
        elif not is_field(part):
            yield part


def _candidate(by: Answerer, proposal: ProposalRecord) -> Candidate:
    return {"by": by, "value": proposal["value"], "confidence": proposal["confidence"]}


def _distinct(kind: AnswerType, candidates: Iterable[Candidate]) -> list[Candidate]:
    """The first candidate of each answer that the question takes."""
    found: list[tuple[Any, Candidate]] = []
    for candidate in candidates:
        with suppress(ValueError):
            answer = kind.admit(candidate["value"])
            if not any(kind.agrees(answer, other) for other, _ in found):
                found.append((answer, candidate))
    return [candidate for _, candidate in found]
