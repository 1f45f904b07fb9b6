"""Choosing open reviews to decide again, and counting what becomes of the orders."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.waves import with_inputs
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.proposed_rulings import has_answer
from vouchline.processors.engine.renaming import renamed_review
from vouchline.processors.engine.revisions.requests import Again
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.strict_json import describe
from vouchline.schemas.values import now, show

_LONGEST_NAME = 200
"""As for the `by` of a label."""

Fate = Literal["answered", "partly", "closed", "open", "skipped", "failed"]


class Choice(BaseModel):
    """Which open reviews to decide again. A review must meet each of reason, questions and cases that is given."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    reason: str | None = Field(default=None, min_length=1, description="A part of a reason, in any letter case")
    questions: list[str] = Field(default=[], description="Each also stands for the questions that it builds on")
    cases: list[str] = Field(default=[], description="The ids of cases, or of their events")
    all: bool = Field(default=False, description="Every open review. It goes with none of the other three")
    removed: bool = Field(default=False, description="Close the questions that the app no longer has, with no answer")
    note: str | None = Field(default=None, max_length=1000, description="Why. It is stored in each case's trace")
    dry_run: bool = Field(default=False, description="Only count the reviews")

    @classmethod
    def of(cls, given: Mapping[str, Any], plans: Iterable[Plan]) -> Self:
        """Raises InvalidEvent, also for a question that none of the `plans` has."""
        try:
            choice = cls.model_validate(given)
        except ValidationError as error:
            raise InvalidEvent(describe(error)) from None
        if choice.removed and (choice.questions or choice.all):
            raise InvalidEvent("the removed questions are closed on their own, or by reason or case")
        if bool(choice.reason or choice.questions or choice.cases or choice.removed) == choice.all:
            raise InvalidEvent("choose the reviews by reason, question or case, or else all of them")
        known = dict.fromkeys(name for plan in plans for name in plan.types)
        for name in choice.questions:
            if name not in known:
                raise InvalidEvent(f"the app has no question {show(name)}; it has {', '.join(known)}")
        return choice


class Order(NamedTuple):
    """The questions of one review that are to be decided again."""

    case: str
    event_id: str
    questions: list[str]
    others: list[str]
    """The rest of the review's questions."""
    drops_removed: bool = False


class Chooser:
    def __init__(self, plan: Plan, choice: Choice) -> None:
        # A dependent is in no review while it waits, and is decided again with the question that it waits for.
        self._questions = with_inputs(plan, choice.questions) & plan.types.keys() if choice.questions else {*plan.types}
        self._plan = plan
        self._removed = choice.removed
        self._cases = set(choice.cases)
        self._reason = choice.reason and choice.reason.casefold()

    def order_for(self, review: Mapping[str, Any]) -> Order | None:
        """None if the review is not chosen. An answer that was only drawn for audit is not decided again."""
        if self._cases and self._cases.isdisjoint((review["case"], review["id"])):
            return None
        shown = renamed_review(self._plan, review)["questions"]
        if self._removed:
            names = [name for name in shown if name not in self._plan.types]
        else:
            names = [name for name in shown if name in self._questions and not has_answer(shown[name])]
        if reason := self._reason:
            names = [name for name in names if any(reason in one.casefold() for one in shown[name]["reasons"])]
        others = [name for name in shown if name not in names]
        return Order(review["case"], review["id"], names, others, self._removed) if names else None


class Tally:
    """The orders that are given together, and what has been heard of each. Its `note_` methods ignore other news."""

    def __init__(self, orders: list[Order], by: str, note: str | None) -> None:
        if not (0 < len(by) <= _LONGEST_NAME and by.isprintable()):
            raise InvalidEvent(f"the name of who orders it must have 1 to {_LONGEST_NAME} printable characters")
        self.orders = orders
        self.pending = {order.case: order for order in orders}
        self.fates = Counter[Fate]()
        self._by = by
        self._note = note
        self._source = f"redecide-{fresh().hex()}"

    def request(self, number: int) -> RequestInput:
        """The engine's input for one of the `orders`. Its record is on no topic, and only tells which one it is."""
        order = self.orders[number]
        record = KafkaRecord(self._source, 0, number, now(), None, None, {})
        return RequestInput(
            record, order.event_id, order.case, Again(order.questions, self._by, self._note, order.drops_removed)
        )

    def note_decision(self, decision: Mapping[str, Any]) -> None:
        """A revision does not say what caused it. One that brings a ruling or a default is not the order's."""
        order, answers = self.pending.get(decision["case"]), decision["answers"]
        if order is None or not decision["revision"]:
            return
        givers = {name: answers[name]["by"] for name in (*order.questions, *order.others) if name in answers}
        overtaken = [name for name, by in givers.items() if by in ("human", "timeout")]
        left = [name for name in order.questions if name not in overtaken]
        unanswered = [name for name in left if not givers.get(name)]
        if order.drops_removed and answers.keys().isdisjoint(order.questions):
            self.settle(order.case, "closed")
        elif not left:
            self.settle(order.case, "skipped")
        elif overtaken and unanswered:
            others = [name for name in order.others if name not in overtaken]
            self.pending[order.case] = order._replace(questions=unanswered, others=others)
        elif unanswered != left:
            is_whole = all(answer["status"] != "abstain" for answer in answers.values())
            self.settle(order.case, "answered" if is_whole else "partly")
        else:
            self.settle(order.case, "open")

    def note_skip(self, origin: Mapping[str, Any]) -> None:
        if origin["topic"] == self._source:
            self.settle(self.orders[origin["offset"]].case, "skipped")

    def note_dead_letter(self, kind: str, reason: str) -> None:
        """The letter of a run that was given up has the origin of the event, so only its reason names the case."""
        if kind == "internal":
            for word in reason.split():
                self.settle(word, "failed")

    def settle(self, case: str, fate: Fate) -> None:
        if self.pending.pop(case, None):
            self.fates[fate] += 1


def summary(choice: Choice, tallies: list[Tally]) -> dict[str, Any]:
    """What a caller is told. See docs/guides/survive-an-outage.md."""
    orders = [order for tally in tallies for order in tally.orders]
    found = {name for order in orders for name in (order.case, order.event_id)}
    fates = {fate: sum(tally.fates[fate] for tally in tallies) for fate in get_args(Fate)}
    return {
        "chosen": len(orders),
        "questions": dict(Counter(name for order in orders for name in order.questions)),
        "not_found": [name for name in dict.fromkeys(choice.cases) if name not in found],
        **fates,
        "unknown": 0 if choice.dry_run else len(orders) - sum(fates.values()),
    }
