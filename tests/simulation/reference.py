"""What should happen, worked out naively from one list of inputs. It follows the manual, and uses no product code."""

from dataclasses import dataclass, field

from tests.simulation.apps import HORIZON, WITHIN


@dataclass(eq=False)
class Case:
    event: dict
    decided: int
    touched: int
    """When it was decided, or last took a label."""
    earlier: int
    """How many events its history holds."""
    first_answer: str | None = None
    rulings_allowed: tuple = ()
    labels: list = field(default_factory=list)
    ruling: str | None = None
    ruled: int = 0
    """When the ruling closed its review."""
    other_review: bool = False
    """Whether it is known that a question other than the outcome was left to a person. Nobody rules on those."""
    erased: bool = False
    replaced: bool = False
    """Whether another event has taken its place in the history."""

    @property
    def in_review(self):
        return bool(self.rulings_allowed) and not self.ruling and not self.erased

    @property
    def has_open_review(self):
        return self.in_review or (self.other_review and not self.erased)

    @property
    def lesson(self):
        outcomes = [one for one in self.labels if (one["question"], one["kind"]) == ("topic", "outcome")]
        return outcomes[-1]["value"] if outcomes else None

    @property
    def is_too_late(self):
        """Whether its history or its day's count may have been forgotten, so that it may be left to a person."""
        return self.event["at"] <= self.decided - HORIZON


@dataclass(eq=False)
class Expected:
    """The outcome of one record: decided, repeat, conflict, joined, dead, or None while it waits."""

    outcome: str | None
    case: Case | None = None
    label: dict | None = None
    names_case: bool = True
    """Whether the skip of a repeated event can say which case it repeats."""
    sent: int | None = None
    """When a label that waits was sent."""


def answer(amount, pays_below):
    """The outcome, or None and the rulings that a person may give."""
    if amount > 5000:
        return None, ("decline", "inspect")
    if amount > 1000:
        return "decline", ()
    return ("pay", ()) if amount < pays_below else (None, ("pay", "decline", "inspect"))


class Reference:
    def __init__(self, keyed, labels_for=HORIZON):
        self.keyed, self.labels_for = keyed, labels_for
        self.cases = []
        self.waiting = {}
        """By id: when the last label came, and the expectations of all that wait."""
        self.ambiguous = set()
        """The ids for which a label has to name its case."""

    def remembered(self, id, customer, now):
        """The case that an event with this id repeats, or conflicts with."""
        for case in self.cases:
            same_key = not self.keyed or case.event["customer"] == customer
            if case.event["id"] == id and same_key and now < case.decided + HORIZON:
                return case
        return None

    def is_kept(self, case, now):
        """Whether a label finds the case, if only to be told that it is too late."""
        until = max(case.touched + HORIZON, case.decided + self.labels_for)
        return not case.erased and (case.has_open_review or now < until)

    def takes_labels(self, case, now):
        if self.labels_for == HORIZON:
            return self.is_kept(case, now)
        until = max(case.decided + self.labels_for, case.ruled + min(self.labels_for, HORIZON))
        return case.has_open_review or now < until

    def surely_shared(self, now):
        """The ids of which two cases are still within their time for labels."""
        ids = [case.event["id"] for case in self.cases if not case.erased and now < case.decided + self.labels_for]
        return sorted({id for id in ids if ids.count(id) > 1})

    def event(self, event, now, pays_below):
        if first := self.remembered(event["id"], event["customer"], now):
            same = first.erased or first.event == event
            return Expected("repeat" if same else "conflict", first, names_case=not first.erased)
        if any(case.event["id"] == event["id"] and self.is_kept(case, now) for case in self.cases):
            self.ambiguous.add(event["id"])
        earlier = self._history(event)
        self.cases.append(case := Case(event, now, now, earlier, *answer(event["amount"], pays_below)))
        for expected in self.waiting.pop(event["id"], (0, []))[1]:
            expected.outcome = self._join(case, expected.label, now, expected.sent)
        return Expected("decided", case)

    def _history(self, event):
        """How many events its history holds. An event is not its own past, so it replaces one there with its id."""
        own = [case for case in self.cases if case.event["customer"] == event["customer"] and not case.erased]
        within = [case for case in own if event["at"] - WITHIN < case.event["at"] <= event["at"]]
        for case in within:
            case.replaced |= case.event["id"] == event["id"]
        return sum(not case.replaced for case in within)

    def label(self, label, now, case=None):
        """A label that names no `case` goes to the one case that has its id."""
        live = (one for one in self.cases if one.event["id"] == label["id"] and self.is_kept(one, now))
        if case := case or next(live, None):
            return Expected(self._join(case, label, now) if self.takes_labels(case, now) else "dead", label=label)
        expected = Expected(None, label=label, sent=now)
        self.waiting[label["id"]] = now, [*self.waiting.get(label["id"], (0, []))[1], expected]
        return expected

    def _join(self, case, label, now, sent=None):
        label = {name: label[name] for name in ("question", "by", "kind", "value")}
        if label in case.labels:
            return "repeat"
        if label["kind"] == "ruling" and case.in_review:
            if label["value"] not in case.rulings_allowed:
                return "dead"
            case.ruling, case.ruled = label["value"], now
        elif label["kind"] == "ruling" and case.ruling and (sent or now) < case.ruled:
            return "dead"  # it has lost a race
        own = [one for one in case.labels if (one["question"], one["by"]) == (label["question"], label["by"])]
        case.labels = [one for one in case.labels if one not in own or "retract" not in (one["kind"], label["kind"])]
        case.labels.append(label)
        case.touched = now
        return "joined"

    def pass_time(self, now):
        for id, (last_came, labels) in list(self.waiting.items()):
            if now >= last_came + HORIZON:
                del self.waiting[id]
                for expected in labels:
                    expected.outcome = "dead"

    def erase(self, customer):
        for case in self.cases:
            if case.event["customer"] == customer and not case.erased:
                case.erased = True
                self.waiting.pop(case.event["id"], None)  # they are erased with it, and have no outcome
                if self.labels_for > HORIZON:  # its id is held back for its own labels
                    self.ambiguous.add(case.event["id"])
