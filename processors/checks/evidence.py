"""Quotes must be the text at their offsets, and an answer must not rest on instructions in that text."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from vouchline.processors.cases.answers import Evidence
from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.quoting.grounding import flaw
from vouchline.processors.quoting.prompt_injection import without_instructions
from vouchline.schemas.quotes import NOT_STATED, Cited

REJECTED = "quote"
"""The name under which rejected quotes are counted among the failed checks."""
UNCITED = "it cites nothing, and evidence is required"


def _evidence(quote: Any, source: str | None) -> Evidence:
    given = dict(quote)
    return {"of": given.get("of") or source, "text": given["text"], "start": given["start"], "end": given["end"]}


def own_evidence(question: PlannedQuestion, case: Case, value: Any, proposal: ProposalRecord | None) -> list[Evidence]:
    """The answer itself if it is a span, and what its rule or a model's `proposal` cites."""
    given = case.facts.get(question.rule.name)
    quotes = proposal.get("evidence", ()) if proposal else given.quotes if isinstance(given, Cited) else ()
    span = [value] if question.type.is_quote and value != NOT_STATED else []
    return [_evidence(quote, question.source) for quote in (*span, *quotes)]


def read_evidence(plan: Plan, case: Case, names: Sequence[str]) -> list[Evidence]:
    """The quotes behind those of these facts that were extracted."""
    found = (
        (one, case.facts[one.reading]["value"])
        for one in map(plan.extractions.__getitem__, names)
        if one.name in case.facts
    )
    return [_evidence(quote, one.chain.source) for one, quote in found if quote != NOT_STATED]


def rejection(
    plan: Plan, question: PlannedQuestion, case: Case, value: Any, proposal: ProposalRecord | None
) -> str | None:
    """Why the quotes of an answer do not stand, if they do not."""
    quotes = [*own_evidence(question, case, value, proposal), *read_evidence(plan, case, question.quoted)]
    for quote in quotes:
        if not isinstance(text := case.facts.get(quote["of"] or ""), str):
            return "a quote does not say which text it is of; give the question .cites(...)"
        if why := flaw(quote, text):
            return why
    lacks = question.needs_evidence and not quotes and value not in (NOT_STATED, *question.evidence_exempt)
    return UNCITED if lacks else None


def rejected(records: Sequence[ProposalRecord]) -> int:
    """How many quotes an extractor's chain has turned down in these proposals."""
    return sum(
        one.get("failure", [""])[0] == "no such quote" for record in records for one in record.get("parts", [record])
    )


def is_steered(plan: Plan, question: PlannedQuestion, case: Case) -> bool:
    """Whether its hard checks or its rule come out otherwise without the instructions. A model is asked twice."""
    text = case.facts.get(question.source or "")
    if not isinstance(text, str) or (calm := without_instructions(text)) == text:
        return False
    trial, kept = copy(case), (plan.fields.keys() | plan.recorded | {one.reading for one in plan.extractions.values()})
    trial.facts = {name: value for name, value in case.facts.items() if name in kept} | {question.source or "": calm}
    trial.failed, trial.trace_values = {name: why for name, why in case.failed.items() if name in kept}, {}
    evaluate(plan, (*(check.name for check in question.checks), *[question.rule.name] * (not question.learns)), [trial])
    return not all_pass(question, trial) or (not question.learns and len(set(_said(question, (case, trial)))) > 1)


def _said(question: PlannedQuestion, cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        value = case.facts.get(question.rule.name)
        value = value.value if isinstance(value, Cited) else value
        yield repr(getattr(value, "text", value))
