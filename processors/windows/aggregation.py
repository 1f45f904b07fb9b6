"""Turns one ordered log of batch summaries into window, drift and calibration records.

It reads no clock, so the same log always gives the same records, and taking a summary twice changes nothing.
A summary has the fields of summary.avsc. `Tumbling` and `Hopping` are stored as JSON, so their fields must stay.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from vouchline.processors.windows.calibration import HOPS, Calibration, Publication
from vouchline.processors.windows.drift import Move, NewThemes, Shares, Strangeness
from vouchline.processors.windows.summaries import BEAT, Counts, merge
from vouchline.processors.windows.term_watch import TermWatch
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import iso

REFRESH = 30_000
"""A calibration is published again after this many milliseconds, or after a window's length if that is less."""

LIFE = 10
"""A published calibration expires after this many such intervals."""


class Stamp(NamedTuple):
    """A summary's position in the log."""

    clock: int
    """The latest wall clock time of any summary so far. Unlike the offset, it survives recreating the topic."""
    offset: int


class NextWatermark(NamedTuple):
    """A watermark that has been computed, and takes effect one heartbeat later."""

    found_at: int
    watermark: int


class QuietPartition(NamedTuple):
    """What a partition with nothing to read reported in its last heartbeat."""

    quiet_for: int
    others_reached: int
    """The latest event time of any partition at that moment."""


class TimeSpan(NamedTuple):
    start: int
    end: int


class LateCases(NamedTuple):
    """How many cases arrived after their window had closed."""

    total: int
    reported: int
    """The total when the last window closed."""


class Output(NamedTuple):
    """A record to publish. `topic` is the topic's short name."""

    topic: str
    key: str
    record: dict[str, Any]


class Tumbling(BaseModel):
    """A tumbling window that is still open."""

    format: int = FORMAT
    start: int
    end: int
    stamp: Stamp = Stamp(0, -1)
    """The last summary that was added to it."""
    tally: Counts = {}


class Hopping(BaseModel):
    """All the state that outlasts a tumbling window."""

    format: int = FORMAT
    stamp: Stamp = Stamp(0, -1)
    """The last summary that was taken."""
    watermark: int | None = None
    """The event time up to which windows have closed."""
    coming: NextWatermark | None = None
    reached: dict[str, int] = {}
    """By partition, the event time that it has reached."""
    quiet: dict[str, QuietPartition] = {}
    span: TimeSpan | None = None
    """The time that the hopping window covers."""
    late: LateCases = LateCases(0, 0)
    reviews: int = 0
    """How many reviews are open."""
    overdue: int = 0
    """How many of those are past their due time."""
    shares: dict[str, dict[str, Shares]] = {}
    """By kind ("answers" or "field") and name."""
    strangeness: dict[str, Strangeness] = {}
    """By question."""
    themes: dict[str, NewThemes] = {}
    """By question."""
    alarms: dict[str, dict[str, int]] = {}
    """By kind and name, how many drift alarms there have been."""
    calibrations: dict[str, dict[str, Calibration]] = {}
    """By the question's first name, and by group."""
    set_aside: dict[str, dict[str, list[Calibration]]] = {}
    """Likewise, those that held answers back when their promise was replaced."""
    terms: dict[str, dict[str, list[TermWatch]]] = {}
    """Likewise, for `max_missed` and for weighted promises."""


class Aggregation:
    """The state of the windows role, and the step that applies one summary to it.

    To store it, write the `changed` windows, then `hopping`, and then delete the windows that are gone. If that is
    cut short at any point, taking the summaries after the stored `hopping.stamp` leads to the same state again.
    """

    def __init__(self, hopping: Hopping, tumbling: Mapping[str, Tumbling]) -> None:
        self.hopping = hopping
        self.tumbling = {key: window for key, window in tumbling.items() if not self._has_closed(window.end)}
        self.changed: set[str] = set()

    def _has_closed(self, end: int) -> bool:
        return self.hopping.watermark is not None and end <= self.hopping.watermark

    def take(self, offset: int, summary: Mapping[str, Any]) -> list[Output]:
        """Apply the summary at `offset`, and return the records that it leads to."""
        state = self.hopping
        stamp = Stamp(max(state.stamp.clock, summary["at"]), offset)
        if stamp <= state.stamp:
            return []
        state.stamp = stamp
        state.reviews += summary.get("reviews", 0)
        state.overdue += summary.get("overdue", 0)
        for start, tally in summary.get("tallies", {}).items():
            gates = {_first_name(summary, question): groups for question, groups in tally["gates"].items()}
            self._add_to_window(int(start), int(start) + summary["window"], tally | {"gates": gates})
            for question, groups in tally["gates"].items():
                for group, counts in groups.items():
                    self._calibration(summary, question, group).add_cases(counts, stamp.clock)
        for question, groups in summary.get("later_gates", {}).items():
            for group, counts in groups.items():
                self._calibration(summary, question, group).add_revised(counts, stamp.clock)
        for verdict in summary.get("verdicts", ()):
            if verdict["question"] in summary["promises"]:
                self._calibration(summary, verdict["question"], verdict["group"]).add_label(verdict, stamp.clock)
        if "terms" in summary:
            self._watch_terms(summary, stamp.clock)

        self._record_progress(summary)
        self._advance_watermark(summary)
        outputs = list(self._strangeness_alarms(summary))
        closing = [key for key, window in self.tumbling.items() if self._has_closed(window.end)]
        for key in sorted(closing, key=lambda key: (self.tumbling[key].end, self.tumbling[key].start)):
            outputs += self._close(self.tumbling.pop(key))
            outputs += self._publish_calibrations(summary, len(outputs), window_closed=True)
        outputs += self._publish_calibrations(summary, len(outputs), window_closed=False)
        return outputs

    def _add_to_window(self, start: int, end: int, tally: Counts) -> None:
        """Add a summary's counts to their window, or count its cases as late if that has closed."""
        state = self.hopping
        if self._has_closed(end):
            state.late = state.late._replace(total=state.late.total + tally["cases"])
            return
        key = f"{start}/{end}"
        window = self.tumbling.get(key) or Tumbling(start=start, end=end)
        if window.stamp < state.stamp:  # after a crash, a stored window may hold this summary already
            window.stamp = state.stamp
            merge(window.tally, tally)
            self.tumbling[key] = window
            self.changed.add(key)

    def _calibration(self, summary: Mapping[str, Any], question: str, group: str) -> Calibration:
        """The calibration of a question and group. It starts afresh if the promise has changed.

        One that holds answers back outlasts its promise, which other workers may still have, or a rollback bring back.
        """
        first, promise = _first_name(summary, question), summary["promises"][question]
        groups, wanted = self.hopping.calibrations.setdefault(first, {}), (promise["kind"], promise["limit"])
        if group not in groups:
            groups[group] = Calibration(**promise)
        elif (groups[group].kind, groups[group].limit) != wanted:
            aside = self.hopping.set_aside.setdefault(first, {})
            known = {(one.kind, one.limit): one for one in (*aside.get(group, ()), groups[group])}
            groups[group] = known.pop(wanted, None) or Calibration(**promise)
            aside[group] = [one for one in known.values() if one.holds_back]
        return groups[group]

    def _watch_terms(self, summary: Mapping[str, Any], clock: int) -> None:
        for question, groups in summary.get("joint_gates", {}).items():
            for group, counts in groups.items():
                for watch in self._term_watches(summary, question, group):
                    watch.add_cases(counts, clock)
        for verdict in summary.get("verdicts", ()):
            if "joint" in verdict and verdict["question"] in summary["terms"]:
                for watch in self._term_watches(summary, verdict["question"], verdict["group"]):
                    watch.add_label(verdict, clock)
        for _, _, watched in self._watched(summary):
            if isinstance(watched, TermWatch):
                watched.review(clock)

    def _term_watches(self, summary: Mapping[str, Any], question: str, group: str) -> list[TermWatch]:
        """The watch on each of the question's terms. That of a new term, or of a new limit, starts afresh.

        One that holds answers back outlasts its term, which other workers may still have, or a rollback bring back.
        """
        groups = self.hopping.terms.setdefault(_first_name(summary, question), {})
        known = {(watch.name, watch.limit): watch for watch in groups.get(group, ())}
        watches = [known.get((one["name"], one["limit"])) or TermWatch(**one) for one in summary["terms"][question]]
        groups[group] = [*watches, *(watch for watch in known.values() if watch.holds_back and watch not in watches)]
        return watches

    def _watched(self, summary: Mapping[str, Any]) -> Iterator[tuple[str, str, Calibration | TermWatch]]:
        """The watches on the summary's promises, each after its question and group.

        Those of other questions are kept but not published: during a deploy, two catalogs write summaries.
        """
        for question in summary["promises"]:
            for group, calibration in self.hopping.calibrations.get(_first_name(summary, question), {}).items():
                yield question, group, calibration
        for question, terms in summary.get("terms", {}).items():
            promised = {(one["name"], one["limit"]) for one in terms}
            for group, watches in self.hopping.terms.get(_first_name(summary, question), {}).items():
                yield from ((question, group, watch) for watch in watches if (watch.name, watch.limit) in promised)

    def _record_progress(self, summary: Mapping[str, Any]) -> None:
        """Note how far in event time each partition has come.

        A quiet partition follows the others one heartbeat behind, so a burst on its way to it is still waited for.
        """
        state = self.hopping
        for partition, time in summary.get("reached", {}).items():
            state.reached[partition] = max(time, state.reached.get(partition, time))
            state.quiet.pop(partition, None)
        if not state.reached:
            return
        latest = max(state.reached.values())
        for partition, quiet_for in summary.get("quiet", {}).items():
            if partition in state.quiet:
                state.reached[partition] = max(state.quiet[partition].others_reached, state.reached.get(partition, 0))
            state.quiet[partition] = QuietPartition(quiet_for, latest)

    def _advance_watermark(self, summary: Mapping[str, Any]) -> None:
        """Keep the watermark one window behind the slowest partition.

        It takes effect a heartbeat later, when the cases that were between partitions or stages have arrived.
        Once all partitions are quiet, the time that they stay so counts too. But that only closes the windows that
        are open, because the next events may be a day old.
        """
        state = self.hopping
        length = summary["window"]
        partitions = list(map(str, range(summary["partitions"])))
        if not state.reached or not all(partition in state.reached for partition in partitions):
            return
        latest = max(state.reached.values())
        slowest = min(state.reached[partition] for partition in partitions)
        quiet_for = 0
        if slowest == latest and all(partition in state.quiet for partition in partitions):
            quiet_for = min(state.quiet[partition].quiet_for for partition in partitions)
        end_of_latest_window = latest - latest % length + length
        watermark = min(slowest + quiet_for - length, end_of_latest_window)
        if state.coming is None or state.stamp.clock - state.coming.found_at >= min(BEAT, length):
            state.watermark = state.coming.watermark if state.coming else None
            state.coming = NextWatermark(state.stamp.clock, max(watermark, state.watermark or watermark))

    def _strangeness_alarms(self, summary: Mapping[str, Any]) -> Iterator[Output]:
        """Feed each question's detector, and date an alarm by the best event times that are known."""
        times = list(summary.get("reached", {}).values() or self.hopping.reached.values() or [summary["at"]])
        for question, digits in summary.get("strange", {}).items():
            move = self.hopping.strangeness.setdefault(question, Strangeness()).observe(digits)
            yield from self._alarm("question", question, move, min(times), max(times))
        for question, themes in summary.get("themes", {}).items():
            for theme in themes:
                move = self.hopping.themes.setdefault(question, NewThemes()).observe(theme)
                for alarm in self._alarm("question", question, move, min(times), max(times)):
                    yield alarm._replace(record=alarm.record | {"theme": theme})

    def _alarm(self, kind: str, name: str, move: Move | None, start: int, end: int) -> Iterator[Output]:
        """Yield a drift record if there is a move. Without one the count is still set, so that its metric exists."""
        state = self.hopping
        merge(state.alarms, {kind: {name: 1 if move else 0}})
        if move:
            id = f"{kind}/{name}/{state.stamp.clock}/{state.alarms[kind][name]}"
            record = {"format": FORMAT, "id": id, "kind": kind, "name": name, "at": iso(state.stamp.clock)}
            yield Output("drift", id, record | {"start": iso(start), "end": iso(end)} | move._asdict())

    def _close(self, window: Tumbling) -> Iterator[Output]:
        """Publish a window, and pass its counts to the drift detectors and the calibrations."""
        state = self.hopping
        tally = window.tally
        length = window.end - window.start
        record = {
            "format": FORMAT,
            "start": iso(window.start),
            "end": iso(window.end),
            "cases": tally["cases"],
            "late": state.late.total - state.late.reported,
            "by": tally["by"],
            "answers": tally["answers"],
        }
        yield Output("_windows", f"{record['start']}/{record['end']}", record)
        first = state.span.start if state.span else window.start
        state.span = TimeSpan(max(first, window.end - HOPS * length), window.end)
        state.late = state.late._replace(reported=state.late.total)

        watched = len(tally["answers"]) + len(tally["fields"])
        for kind, features in (("answers", tally["answers"]), ("field", tally["fields"])):
            for name, cells in features.items():
                detector = state.shares.setdefault(kind, {}).setdefault(name, Shares())
                move, start = detector.observe(cells, window.start, watched) or (None, 0)
                yield from self._alarm(kind, name, move, start, window.end)
        for question, groups in state.calibrations.items():
            for group, calibration in groups.items():
                calibration.close(window.end, length, tally["gates"].get(question, {}).get(group, {}))

    def _publish_calibrations(
        self, summary: Mapping[str, Any], number: int, *, window_closed: bool
    ) -> Iterator[Output]:
        """Publish each calibration when a window closes, when it stops or changes its step, and before it expires.

        `number` is how many records this summary has led to so far, which makes each version unique.
        """
        clock, offset = self.hopping.stamp
        span = self.hopping.span
        refresh = min(REFRESH, summary["window"])
        for question, group, calibration in self._watched(summary):
            last = calibration.published
            has_changed = (last.stopped, last.step) != (calibration.stopped, calibration.step)
            if not (window_closed or has_changed or clock - last.at >= refresh):
                continue
            calibration.published = Publication(clock, calibration.stopped, calibration.step)
            number += 1
            version = f"{clock}.{offset}.{number}"
            record = {
                "format": FORMAT,
                "version": version,
                "question": question,
                "group": group,
                "at": iso(clock),
                "expires": iso(clock + LIFE * refresh),
                "start": iso(span.start) if span else None,
                "end": iso(span.end) if span else None,
            }
            yield Output("calibration", version, record | calibration.standing())


def _first_name(summary: Mapping[str, Any], question: str) -> str:
    """A question that is renamed keeps its calibration, and stays stopped if it was."""
    name: str = summary.get("was", {}).get(question, question)
    return name
