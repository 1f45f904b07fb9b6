"""What has become of a ruling that was sent, by the case's revisions, its review and the dead letters."""

from typing import Any, Literal, NamedTuple

from vouchline.processors.cases.answers import corrected_by, ruled_by
from vouchline.processors.engine.corrections import LOST
from vouchline.processors.engine.proposed_rulings import same_person
from vouchline.processors.engine.renaming import renamed_review
from vouchline.schemas.masks import MASK
from vouchline.schemas.values import show
from vouchline.serving.backend.closed_questions import is_closed, why_not_open
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.masking import mask_for
from vouchline.serving.backend.protocol import Backend
from vouchline.serving.desk.records import CaseState, SentRuling

State = Literal["sent", "taken", "awaits approval", "lost", "refused", "left open"]
"""The last is for an exception to a group's ruling that has no answer of its own."""


class Fate(NamedTuple):
    state: State
    detail: str
    revision: JsonRecord | None = None
    """The one that has settled it."""


SENT = Fate("sent", "it is on the topic, and the workers have not come to it yet")
AWAITS_APPROVAL = Fate("awaits approval", "it takes effect when a second person approves it")


class CaseView:
    """A case as the index has it now, in the app's present names."""

    def __init__(self, backend: Backend, case: str) -> None:
        self._index = backend.index
        self.rulings = backend.desk.state(case).rulings
        self._app = backend.app
        self.plan = backend.app.plan
        review = backend.index.get("reviews", case)
        self.review = review and renamed_review(self.plan, review)
        self.open: dict[str, JsonRecord] = self.review["questions"] if self.review else {}
        self.revisions = backend.index.revisions(case)
        self.latest = self.revisions[-1] if self.revisions else None

    def answer(self, revision: JsonRecord | None, question: str) -> JsonRecord:
        """It is empty if the revision has no such question."""
        answers = revision["answers"] if revision else {}
        return next((one for name, one in answers.items() if self.present(name) == question), {})

    def present(self, question: str) -> str:
        return self.plan.renames.question(question)

    def masked(self, value: Any) -> Any:
        """What a reviewer has typed, without the event's sensitive values. A closed case has no event to go by."""
        if not self.plan.mask.names:
            return value
        if self.review is None:
            return MASK
        return mask_for(self._app, self.review).in_value(self.review["event"], value)

    def agrees(self, question: str, one: Any, other: Any) -> bool:
        """Whether two answers are the same, though one is in former names, or is a quote that lacks its place."""
        one, other = (self.plan.renames.answer(question, value) for value in (one, other))
        kind = self.plan.types.get(question)
        if kind and kind.is_quote and isinstance(one, dict) and isinstance(other, dict):
            return all(one[key] == other[key] for key in ("value", "start", "end") if key in one and key in other)
        return bool(one == other)

    def is_open(self, question: str) -> bool:
        """The revision that closes a question may be read before its review's end."""
        shown, answer = self.open.get(question), self.answer(self.latest, question)
        if shown is None:
            return False
        is_corrected = shown.get("cause") == "correction"  # its answer stands until the correction is approved
        return is_corrected or not (answer and is_closed(answer, bool(shown.get("audit"))))

    def is_own(self, revision: JsonRecord | None, question: str, by: str, value: Any) -> bool:
        """Whether the revision's answer is this ruling."""
        answer = self.answer(revision, question)
        return by_person(answer, by) and self.agrees(question, answer["value"], value)

    def has_proposed(self, question: str, by: str) -> bool:
        proposed = self.open.get(question, {}).get("proposed")
        return bool(proposed and same_person(proposed["by"], by))

    def sent_before(self, question: str, by: str, value: Any) -> SentRuling | None:
        """A reviewer's latest ruling on the question, if it had this value."""
        own = (one for one in self.rulings if (self.present(one.question), one.by) == (question, by))
        return next((one for one in own if self.agrees(question, one.value, value)), None)

    def fate(self, sent: SentRuling, now: int) -> Fate:
        question = self.present(sent.question)
        changes = self._changes(sent, question)
        if own := next((one for one in changes if self.is_own(one, question, sent.by, sent.value)), None):
            is_standing = self.is_own(self.latest, question, sent.by, sent.value)
            since = "" if is_standing else "; the answer has changed since"
            return Fate("taken", f"it made revision {own['revision']}{since}", own)
        if changes:
            return Fate("lost", why_not_open(self.plan, changes[0], question), changes[0])
        if refusal := self.refusal(sent):
            return Fate("lost" if refusal.startswith(LOST) else "refused", refusal.removeprefix(LOST))
        if fate := self._fate_in_approval(sent, question):
            return fate
        if now < sent.until:
            return SENT
        if sent.place is None:
            return Fate("refused", "it may not have reached Kafka; send it again")
        return Fate("sent", "the workers have not come to it for a long time, so others may rule on the question too")

    def refusal(self, sent: SentRuling) -> str | None:
        letter = self._index.get("refused", sent.place) if sent.place else None
        return sent.refusal or (letter["reason"] if letter else None)

    def _changes(self, sent: SentRuling, question: str) -> list[JsonRecord]:
        """The revisions since the ruling was made in which the question has an answer that it did not have then."""
        then = next((self.answer(one, question) for one in self.revisions if one["revision"] == sent.revision), None)
        later = ((one, self.answer(one, question)) for one in self.revisions if one["revision"] > sent.revision)
        return [one for one, answer in later if answer and answer != then and is_closed(answer, sent.is_audit)]

    def _fate_in_approval(self, sent: SentRuling, question: str) -> Fate | None:
        proposed = self.open.get(question, {}).get("proposed")
        if proposed and self.agrees(question, proposed["value"], sent.value):
            if same_person(proposed["by"], sent.by):
                return AWAITS_APPROVAL
        elif proposed and proposed["at"] != sent.follows:
            return Fate("lost", f"{proposed['by']} has proposed {show(self.masked(proposed['value']))} in its place")
        if sent.was_proposed:
            return AWAITS_APPROVAL if self._is_being_settled(sent, question) else Fate("lost", "it was not approved")
        standing = self.answer(self.latest, question).get("value")
        if sent.follows and question not in self.open and self.agrees(question, standing, sent.value):
            return Fate("taken", "the correction was rejected, and the answer stands", self.latest)
        return None

    def _is_being_settled(self, proposal: SentRuling, question: str) -> bool:
        """A question leaves its review before its revision is made. One whose correction is rejected gets none."""
        if question in self.open:
            return False
        approvals = (
            one for one in self.rulings if one.follows and one.revision >= proposal.revision and one != proposal
        )
        is_approved = any(one.question == proposal.question and one.value == proposal.value for one in approvals)
        return is_approved or self.answer(self.latest, question).get("by") is None or proposal.is_audit

    def pending(self, state: CaseState, now: int) -> list[SentRuling]:
        """The rulings that keep others off their questions."""
        return [sent for sent in state.rulings if now < sent.until and self.fate(sent, now).state == "sent"]

    def left_for(self, by: str, state: CaseState, now: int) -> list[str]:
        """The open questions on which a reviewer can rule: none that is pending, or that they have proposed."""
        pending = {self.present(sent.question) for sent in self.pending(state, now)}
        return [
            name for name in self.open if name not in pending and self.is_open(name) and not self.has_proposed(name, by)
        ]

    def with_news(self, state: CaseState, now: int) -> CaseState:
        """Note in the state what the topics may stop telling: a dead letter can be dismissed, and a proposal end."""
        rulings = []
        for sent in state.rulings:
            was_proposed = sent.was_proposed or self.fate(sent, now) == AWAITS_APPROVAL
            rulings.append(sent.model_copy(update={"refusal": self.refusal(sent), "was_proposed": was_proposed}))
        return state.model_copy(update={"rulings": tuple(rulings)})


def by_person(answer: JsonRecord, person: str) -> bool:
    """Whether this person gave an answer, or proposed it."""
    if answer.get("by") != "human":
        return False
    return bool(
        answer["reasons"][0] in (ruled_by(person), corrected_by(person))
        or answer["reasons"][1:2] == [f"proposed by {person}"]
    )
