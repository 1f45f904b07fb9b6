"""What each aggregate should be, worked out from one list. It follows the guide, and uses no product code.

It is told the order in which the records were taken, and what was published of them. Time passes in rounds, each of
which ends when the workers have nothing left to do. Where the guide lets two things race, they do so within one round,
and either result is right.
"""

from dataclasses import dataclass, field
from itertools import count

from tests.simulation.aggregates.apps import LIMITED, NO_FEE
from tests.simulation.apps import HORIZON, HOUR

ABSURDLY_AHEAD = 400 * 24 * HOUR
UNKNOWN = object()


@dataclass(eq=False)
class Sent:
    """A record of the events or of the labels."""

    fields: dict
    sent: int
    place: int | None = None
    """Its place in the order, once it has been taken. `taken`, `round` and `edition` are as of then."""
    taken: int = 0
    round: int = 0
    edition: object = None
    outcome: str | None = None
    """Decided, repeat, conflict, joined, dead, or lost with a record of the inbox."""
    reason: str = ""
    ended: int | None = None
    """The round in which it got its outcome."""

    def __getitem__(self, name):
        return self.fields[name]


@dataclass(eq=False)
class Event(Sent):
    case: str | None = None
    version: str = ""
    answers: dict = field(default_factory=dict)
    rulings: dict = field(default_factory=dict)
    """By question, the answer and the round of its revision."""
    labels: list = field(default_factory=list)
    """Those that have joined it."""
    erased: int | None = None
    """In which round."""
    kept_by: list = field(default_factory=list)
    """The editions whose windows may say for how long it is kept."""
    gaps: dict = field(default_factory=dict)
    """Those that were known when it was taken, or have come about before the next backfill's end."""


def series_of(aggregate):
    """What is counted. Aggregates that share this lack the same events."""
    numbers = "numbers" if aggregate.measure in ("Sum", "Min") else aggregate.measure
    return numbers, aggregate.of, aggregate.by, aggregate.where, aggregate.measure == "Distinct" and aggregate.within


def all_series(edition):
    return set(map(series_of, edition.aggregates.values()))


class Reference:
    def __init__(self, edition):
        self.events, self.labels = [], []
        self.round = 0
        self.editions = {edition}
        """Those that have run in this round."""
        self.stalled, self.losses = set(), set()
        """The rounds in which cases were on their way for an hour or more, and in which a record was lost."""
        self._places = count()
        self._counting = all_series(edition)
        self._gaps = {}
        """By series, or under None for all, the time up to which it may lack events."""
        self._filling = None
        self._last_filled = 0

    # What it is told

    def take(self, record, now, edition):
        if isinstance(record, Event):
            self._gaps |= dict.fromkeys(all_series(edition) - self._counting, self._latest(now))
            self._counting = all_series(edition)
            record.gaps, record.kept_by = self._gaps, [edition]
        record.place, record.taken, record.round, record.edition = next(self._places), now, self.round, edition

    def _latest(self, now):
        times = (event["at"] for event in self.events if event.place is not None)
        return max((time for time in times if time <= now + ABSURDLY_AHEAD), default=0)

    def deploy(self, editions, sequencers):
        """The `editions` are running, and partition 0 is with a worker of the edition `sequencers`."""
        self.editions |= set(editions)
        if self._filling and self._filling[1] != sequencers:
            self._filling = None
        self._counting &= all_series(sequencers)

    def lose_a_record(self, now):
        self.losses.add(self.round)
        self.notice_the_loss(now)

    def notice_the_loss(self, now):
        self._gaps[None] = self._latest(now)
        self._filling = None

    def begin_backfill(self, name, edition):
        self._filling = name, edition

    def fill(self, event, now, edition):
        event.kept_by.append(edition)
        self._last_filled = now

    def end_backfill(self, name, filled):
        if self._filling and self._filling[0] == name:
            edition = self._filling[1]
            self._counting = all_series(edition)
            self._gaps = {series: until for series, until in self._gaps.items() if series not in self._counting}
            for event in filled:
                event.kept_by = [one for one in event.kept_by if all_series(one) - self._counting] + [edition]
            if not self.losses:
                self._gaps.pop(None, None)

    def end_round(self, editions):
        self.round += 1
        self.editions = set(editions)

    # What it says of an event that was decided in this round

    def values(self, event, aggregate):
        """The values that the aggregate may have. As a rule there is one."""
        end = event["at"] - aggregate.ago * HOUR
        lists = {()}
        for options in self._entries(event, aggregate, end - aggregate.within * HOUR, end):
            lists = {
                _fold(aggregate, values, option) for values in lists for option in options if option is not UNKNOWN
            }
        return {_measured(aggregate, values) for values in lists}

    def causes(self, event, name, aggregate, now):
        """The reasons for which the aggregate may have no result, each as a part of its text."""
        end, within = event["at"] - aggregate.ago * HOUR, aggregate.within * HOUR
        causes = set()
        if any(aggregate not in edition.aggregates.values() for edition in self.editions):
            # A deploy came while it was on its way.
            causes |= {"was not counted in it", "the catalog that began", "lacks fee"}
        if event[aggregate.by] is None:
            return causes | {"the event has no"}
        gap = max(event.gaps.get(series_of(aggregate), 0), event.gaps.get(None, 0))
        if max(gap, self._expired_until(event, aggregate, now)) > end - within:
            causes.add("it may lack")
        is_late = not aggregate.ago and any(self._entries(event, aggregate, end, end + within - 1, only_counted=True))
        if is_late and name in LIMITED:
            causes.add("came after later ones")
        entries = self._entries(event, aggregate, end - within, end + is_late * (within - 1))
        if any(UNKNOWN in options for options in entries):
            causes.add("has no usable value")
        return causes

    def _expired_until(self, event, aggregate, now):
        """The time of the newest event that may have expired. How long this one waited in a backlog does not count."""
        may_have_queued = self.round in self.stalled or aggregate.is_of_answers
        by = now if may_have_queued else max(event.sent, self._last_filled)
        expired = [
            other["at"]
            for other in self.events
            for edition in other.kept_by
            if (reach := _reach(edition, aggregate)) and max(other.taken, other["at"]) + reach + HORIZON <= by
        ]
        return max(expired, default=0)

    def _entries(self, event, aggregate, start, end, only_counted=False):
        """For each event of the key in (start, end] that was taken by then, the values that it may add."""
        for other in self.events:
            is_in_window = other[aggregate.by] == event[aggregate.by] and start < other["at"] <= end
            if is_in_window and other.place is not None and other.place <= event.place:
                presence = self._is_counted(other, event)
                options = self._value(other, event, aggregate) if True in presence else set()
                options |= {UNKNOWN} if self._has_left_a_hole(other, aggregate) else set()
                options |= {None} if False in presence else set()
                if not only_counted or options != {None}:
                    yield options

    def _has_left_a_hole(self, other, aggregate):
        """Whether it is a dead letter that had taken an earlier event's place, or that gave up waiting for a lock."""
        same = [one for one in self.events if all(one[name] == other[name] for name in ("id", "customer", "at"))]
        if other.case:
            return any(one.outcome in ("dead", "lost") and one.place > other.place for one in same)
        return other.outcome in ("dead", "lost") and other.round in self.stalled and aggregate.is_of_answers

    def _is_counted(self, other, event):
        """Whether `other` counts for `event`: True, False, or either."""
        if other.outcome == "lost":
            return {True, False}
        same_id = [one for one in self.events if (one["id"], one["customer"]) == (other["id"], other["customer"])]
        if other.outcome != "decided":
            # A dead letter counts until it is one. So does a repeat whose first sending is not counted.
            is_unforeseen = any(one.outcome == "dead" or not one.edition.aggregates for one in same_id)
            return {False, is_unforeseen and other.ended == self.round}
        if other.erased is not None:
            return {False, other.erased == self.round}
        twins = [one for one in same_id if one.case and one["at"] == other["at"] and one.place > other.place]
        return {not any(twin.place <= event.place for twin in twins)}

    def _value(self, other, event, aggregate):
        later = aggregate.later
        if isinstance(aggregate.where, str) and not other[aggregate.where]:
            return {None}
        if aggregate.of == "fee":
            return {UNKNOWN if other["eur"] == NO_FEE else other["eur"] - 20}
        value = other[aggregate.of] if isinstance(aggregate.of, str) else 1
        if later is None:
            return {value}
        if other is event:
            return {None}
        outcomes = self._labels(other, event) if later.source == "Labelled" else self._answers(other, later.question)
        if later is aggregate.of:
            return outcomes
        return {one if one is UNKNOWN else value if one == later.equals else None for one in outcomes}

    def _answers(self, other, question):
        answers = {other.answers.get(question)}
        if question in other.rulings:
            ruling, ruled = other.rulings[question]
            answers = answers | {ruling} if ruled == self.round else {ruling}
        if other.round in self.losses or other.round == self.round in self.stalled:
            answers.add(UNKNOWN)
        return answers

    def _labels(self, other, event):
        of_id = [label for label in self.labels if label["id"] == other["id"] and label.place is not None]
        if other.outcome == "lost" or any(self._is_in_doubt(label, other) for label in of_id):
            return {None, *(label["value"] for label in of_id)}
        standing = []
        for label in other.labels:
            if label.place < event.place:
                standing = [one for one in standing if label["kind"] != "retract" or one["by"] != label["by"]]
                standing.append(label)
        latest = {label["kind"]: label["value"] for label in standing}
        return {latest.get("outcome", latest.get("ruling"))}

    def _is_in_doubt(self, label, other):
        """Whether it may not be known, in the label's place in the order, that it will join this case or will not."""
        if self.round not in (label.ended, other.ended):
            return False
        cases = [one for one in self.events if one["id"] == other["id"] and one.outcome in ("decided", "dead", "lost")]
        rulings = [one for one in self.labels if (one["id"], one["kind"]) == (label["id"], "ruling")]
        return (
            label.outcome == "dead"
            or (label["kind"] == "ruling" and len(rulings) > 1)  # it may have lost a race
            or other.outcome != "decided"
            or (len(cases) > 1 and "case" not in label.fields)
            or not other.taken - HORIZON < label.sent < other.taken + other.edition.labels_for
            or not label.edition.counts_labels
        )


def _reach(edition, aggregate):
    own = [one for one in edition.aggregates.values() if series_of(one) == series_of(aggregate)]
    return max(((one.within + one.ago) * HOUR for one in own), default=0)


def _fold(aggregate, values, value):
    """Add a value to those of a window, and keep no more of them than the measure needs."""
    if value is None:
        return values
    if aggregate.measure == "Distinct":
        return tuple(sorted({*values, value}))
    return (min([*values, value]) if aggregate.measure == "Min" else sum(values) + value,)


def _measured(aggregate, values):
    if aggregate.measure == "Min":
        return min(values, default=None)
    return len(values) if aggregate.measure == "Distinct" else sum(values)
