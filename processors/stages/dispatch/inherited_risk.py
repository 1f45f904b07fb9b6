"""An answer that builds on a model's is wrong whenever that is, and says so."""

from collections.abc import Iterable

from vouchline.processors.cases.answers import AnswerRecord, PromiseTerms
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.reasons import InheritsRisk, RestsOnDefault
from vouchline.processors.catalog.plan import Plan, PlannedQuestion

INHERITED = "inherited"
"""The `kind` in the promise of an answer that has none of its own."""

_OF_ERRORS = ("max_error", "max_risk", INHERITED)  # a share of one class, or of an amount, bounds no error rate


def inherit_risk(plan: Plan, question: PlannedQuestion, case: Case) -> None:
    """Add to the answer the chances that its inputs are wrong. The sum holds however their errors are related."""
    answer = case.answers[question.name]
    if answer["status"] == "abstain" or answer["by"] == "timeout":
        return
    sources = {name: case.answers[name] for name in _sources(plan, case, _rested_on(plan, question, case))}
    for name, source in sources.items():
        if source["by"] == "timeout":
            answer["reasons"].append(str(RestsOnDefault(name)))
        else:
            answer["reasons"].append(str(InheritsRisk(name, _risk_of(source))))
    risks = [_risk_of(source) for source in sources.values()]
    known = [risk for risk in risks if risk is not None]
    if sources and answer["confidence"] is not None:
        answer["confidence"] = round(max(answer["confidence"] - sum(known), 0), 6) if known == risks else None
    promised = [source["promise"] for source in sources.values() if source.get("promise", {}).get("kind") in _OF_ERRORS]
    if sources and (own := answer.get("promise")):
        proved = f"{own['proved']}, given the answer to {' and '.join(sources)}"
        answer["promise"] = own | {"risk": _bounded(own["risk"] + sum(known)), "proved": proved}
    elif promised and len(promised) == len(sources) and not question.learns:
        answer["promise"] = PromiseTerms(
            kind=INHERITED,
            limit=_bounded(sum(one["limit"] for one in promised)),
            risk=_bounded(sum(known)),
            proved=f"the promise of {' and '.join(sources)}, over all of its answers",
            measured=None,
        )


def _rested_on(plan: Plan, question: PlannedQuestion, case: Case) -> list[str]:
    """The questions whose answers this one rests on. A forced one rests only on its failed checks."""
    names = [name for name in question.builds_on if name in case.answers and case.answers[name]["status"] != "abstain"]
    if failed := [check for check in question.checks if case.facts.get(check.name) is False]:
        read = plan.dependencies(name for check in failed for name in (check.name, check.otherwise) if name)
        return [name for name in names if name in read]
    return names


def _sources(plan: Plan, case: Case, names: Iterable[str]) -> list[str]:
    """The nearest answers behind these that a model or a clock gave. A person's is taken as right."""
    found: list[str] = []
    for name in names:
        question, answer = plan.by_name[name], case.answers[name]
        if answer["by"] == "timeout" or (question.learns and answer["status"] == "ok" and answer["by"] != "human"):
            found.append(name)
        elif answer["by"] != "human":
            found += _sources(plan, case, _rested_on(plan, question, case))
    return list(dict.fromkeys(found))


def _risk_of(answer: AnswerRecord) -> float | None:
    if "promise" in answer:
        return answer["promise"]["risk"]
    return None if answer["confidence"] is None else round(1 - answer["confidence"], 6)


def _bounded(chance: float) -> float:
    return round(min(chance, 1.0), 6)
