"""What a review and a trace keep of a ruling that needs a second person. It runs none of the app's code."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any, cast

from vouchline.processors.cases.briefs import CORRECTION
from vouchline.processors.cases.course import Cause
from vouchline.processors.engine.decoding import label_of
from vouchline.processors.engine.records import CaseEntry, OpenQuestion
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Label
from vouchline.schemas.values import iso, now

_TERMS = ("approval", "approval_of")


class TracedLabel(Label):
    """A ruling as the trace has it. One from a topic is a plain `Label`, so no sender can claim an approval."""

    proposed: dict[str, str] | None = None
    """If it approves another person's ruling: who gave that, when, and with which note."""


def with_approver(label: Label, approver: str | None) -> Label:
    """A ruling as its `approver` gives it, for a caller who brings both people at once."""
    if approver is None:
        return label
    first = {"by": require_name(label), "at": iso(now()), **({"note": label.note} if label.note else {})}
    second = label_of({**dict(label), "by": approver, "note": None})
    return TracedLabel.model_validate({**dict(second), "proposed": first})


def same_person(one: str | None, other: str | None) -> bool:
    """Names that differ only in case or spaces are one person's."""
    return _folded(one) == _folded(other)


def _folded(name: str | None) -> str:
    return "".join(unicodedata.normalize("NFKC", name or "").casefold().split())


def require_name(label: Label) -> str:
    if not (label.by and _folded(label.by)):
        raise InvalidEvent(f"this {label.kind} on {label.question} takes two people, so it needs a name in by")
    return label.by


def held_terms(entry: CaseEntry, question: str) -> dict[str, Any]:
    """The approval that a question needed when it was put to a person. Taking that out of the app does not end it."""
    shown = entry["review"]["questions"].get(question) if "review" in entry else None
    settled = entry.get("settled", {}).get(question)
    return _terms_in(shown or settled or {})


def _terms_in(kept: Mapping[str, Any]) -> dict[str, Any]:
    return {key: kept[key] for key in _TERMS if key in kept}


def with_terms(shown: OpenQuestion, terms: Mapping[str, Any]) -> OpenQuestion:
    return cast(OpenQuestion, {key: one for key, one in shown.items() if key not in _TERMS} | dict(terms))


def covers(terms: Mapping[str, Any], value: Any) -> bool:
    """Whether this ruling needs approval under these terms."""
    return bool(terms) and ("approval_of" not in terms or value in terms["approval_of"])


def require_two_people(terms: Mapping[str, Any], label: TracedLabel) -> None:
    """Raises InvalidEvent unless a ruling that is to make a revision has the approval that it needs or claims."""
    if label.proposed is not None:
        first = require_name(label.model_copy(update={"by": label.proposed.get("by")}))
        if same_person(first, require_name(label)):
            raise InvalidEvent(f"{first} cannot approve their own {label.kind} on {label.question}")
    elif covers(terms, label.value):
        raise InvalidEvent(f"this {label.kind} on {label.question} needs a second person's approval")


def is_proposed_correction(shown: Mapping[str, Any]) -> bool:
    """Whether a question is in its review only for a correction to be approved. Its answer stands meanwhile."""
    return shown.get("cause") == CORRECTION.cause


def has_answer(shown: Mapping[str, Any]) -> bool:
    """Whether a question in a review has an answer all the same, and so is not to be decided again."""
    return bool(shown.get("audit")) or is_proposed_correction(shown)


def with_proposals(
    before: Mapping[str, OpenQuestion], after: Mapping[str, OpenQuestion], decided: Collection[str], cause: Cause
) -> dict[str, OpenQuestion]:
    """The questions that are open `after` a run, with the proposals from `before` it that still make sense.

    One that was decided anew has the app's present terms, and keeps its proposal only if it is open as it was.
    """
    questions = dict(after)
    for name, old in before.items():
        if is_proposed_correction(old) and name not in decided:
            questions[name] = old
        elif new := questions.get(name):
            is_anew = name in decided and name not in cause.get("timeouts", ())
            new = with_terms(new, _terms_in(new if is_anew or "approval" not in old else old))
            new.pop("proposed", None)
            has_changed = is_anew and ("label" in cause or new["reasons"] != old["reasons"])
            if "proposed" in old and not has_changed and _awaits_approval(new, old["proposed"]["value"]):
                new["proposed"] = old["proposed"]
            questions[name] = new
    return questions


def _awaits_approval(shown: OpenQuestion, value: Any) -> bool:
    return covers(_terms_in(shown), value) and (shown["allowed"] is None or value in shown["allowed"])
