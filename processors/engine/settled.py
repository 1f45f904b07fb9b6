"""What a case's entry keeps of the answers that later revisions gave, so that a person can correct them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, cast

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.engine.records import CaseEntry, Settled
from vouchline.schemas.values import dump, millis, parse

_TERMS = ("allowed", "approval", "approval_of", "priority", "theme")
"""What goes on holding of an open question once it is answered."""


def terms_in(kept: Mapping[str, Any]) -> dict[str, Any]:
    """The terms of an open question, or of a settled one."""
    return {key: kept[key] for key in _TERMS if key in kept}


def settle(entry: CaseEntry, question: str, by: str | None, terms: Mapping[str, Any] = {}) -> None:
    """Note that the latest revision gave the question its answer. Call it before the question leaves the review."""
    shown = entry["review"]["questions"].get(question) if "review" in entry else None
    settled, decision = entry.setdefault("settled", {}), entry["decision"]
    made = {"by": by, "revision": decision["revision"], "at": millis(datetime.fromisoformat(decision["at"]))}
    earlier = terms_in(settled.get(question, {})) | terms_in(shown or {})
    if shown and "approval" in shown and "approval_of" not in shown:
        earlier.pop("approval_of", None)
    settled[question] = cast(Settled, {"allowed": None} | earlier | dict(terms) | made)


def terms_after_run(plan: Plan, case: Case) -> dict[str, dict[str, Any]]:
    """By question that a later run has answered, what limits a correction of that answer."""
    assert case.course
    answered = [name for name in case.course.decided if case.verdicts[name].status != "abstain"]
    return {name: _terms_of(plan, case, name) for name in answered}


def _terms_of(plan: Plan, case: Case, name: str) -> dict[str, Any]:
    assert case.course
    assert case.course.revises
    verdict, were_allowed = case.verdicts[name], case.course.revises["allowed"]
    allowed: list[Any] | None = [verdict.value]
    if verdict.status != "forced" and name in case.course.cause.get("timeouts", ()) and name in were_allowed:
        allowed = were_allowed[name]
    elif verdict.status != "forced" and all_pass(plan.by_name[name], case):
        allowed = None
    return {"allowed": allowed}


def keep_event(entry: CaseEntry) -> None:
    """See that a further run can start from the entry's basis, when its review is gone."""
    if "basis" not in entry:
        entry["basis"] = _basis_of_review(entry)
    if "event" not in entry["basis"]:
        entry["basis"]["event"] = dump(entry["review"]["event"]).decode()


def event_kept_in(entry: CaseEntry) -> dict[str, Any] | None:
    basis = entry.get("basis") or entry.get("closed", {}).get("basis")
    return parse(basis["event"].encode()) if basis and "event" in basis else None


def _basis_of_review(entry: CaseEntry) -> dict[str, Any]:
    """For a review that version 0.1.0 opened. It kept the event alone, so histories have no result."""
    named = entry["case"], entry["decision"]["id"], None, entry["echo"]["origin"]["timestamp"]
    return {"version": "", "case": named, "origin": None, "noted": {}, "failed": {}, "windows": {}}


def reopen_entry(entry: CaseEntry) -> None:
    """Bring back what `forget_if_closed` has put away, for a further revision. Call that again if none is made."""
    if closed := entry.get("closed"):
        cast(dict[str, Any], entry).update(closed, closed={})


def may_be_reopened(entry: CaseEntry) -> bool:
    return "decision" in entry or bool(entry.get("closed"))
