"""From one ordered log of summaries to windows, drift and calibration. It reads no clock, so the same log always
gives the same records, and taking a summary in a second time changes nothing."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from vouchline.processors.windows.calibration import HOPS, Calibration
from vouchline.processors.windows.drift import Move, Shares, Strangeness
from vouchline.processors.windows.summaries import BEAT, Counts, merge
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import iso

REFRESH, LIFE = 30_000, 10
"""A calibration is published again after so long, or after a window's length if that is less. It goes stale after
`LIFE` such spans."""

Stamp = tuple[int, int]
"""A summary's place in the log: the latest wall clock so far, which outlasts a recreated topic, and its offset."""


class Output(NamedTuple):
    topic: str
    key: str
    record: dict[str, Any]


class Tumbling(BaseModel):
    """A window that is open."""

    format: int = FORMAT
    start: int
    end: int
    stamp: Stamp = (0, -1)
    tally: Counts = {}


class Hopping(BaseModel):
    """All that outlasts a tumbling window."""

    format: int = FORMAT
    stamp: Stamp = (0, -1)
    watermark: int | None = None
    coming: tuple[int, int] | None = None
    """When the next watermark was found, and what it is."""
    reached: dict[str, int] = {}
    quiet: dict[str, tuple[int, int]] = {}
    """By partition, at its last beat: for how long it had been quiet, and how far the others were."""
    span: tuple[int, int] | None = None
    late: tuple[int, int] = (0, 0)
    """In all, and when the last window closed."""
    reviews: int = 0
    shares: dict[str, dict[str, Shares]] = {}
    strangeness: dict[str, Strangeness] = {}
    alarms: dict[str, dict[str, int]] = {}
    calibrations: dict[str, dict[str, Calibration]] = {}


class Aggregation:
    """To store it, write the `changed` windows, then `hopping`, and then delete the windows that are gone.
    From any part of that, the summaries after `hopping.stamp` lead to the same state."""

    def __init__(self, hopping: Hopping, tumbling: Mapping[str, Tumbling]) -> None:
        self.hopping, self.changed = hopping, set[str]()
        self.tumbling = {key: window for key, window in tumbling.items() if not self._has_closed(window.end)}

    def _has_closed(self, end: int) -> bool:
        return self.hopping.watermark is not None and end <= self.hopping.watermark

    def take(self, offset: int, summary: Mapping[str, Any]) -> list[Output]:
        state = self.hopping
        if (stamp := (max(state.stamp[0], summary["at"]), offset)) <= state.stamp:
            return []
        state.stamp, state.reviews = stamp, state.reviews + summary.get("reviews", 0)
        for start, tally in summary.get("tallies", {}).items():
            self._add(int(start), int(start) + summary["window"], tally)
            for question, groups in tally["gates"].items():
                for group, counts in groups.items():
                    self._calibration(summary, question, group).count(counts, stamp[0])
        for verdict in summary.get("verdicts", ()):
            if verdict["question"] in summary["promises"]:
                self._calibration(summary, verdict["question"], verdict["group"]).hear(verdict, stamp[0])

        self._advance(summary)
        outputs = list(self._strange(summary))
        for key in sorted((key for key, w in self.tumbling.items() if self._has_closed(w.end)), key=self._order):
            outputs += self._close(self.tumbling.pop(key))
            outputs += self._calibrations(summary, len(outputs), True)
        return outputs + list(self._calibrations(summary, len(outputs), False))

    def _order(self, key: str) -> tuple[int, int]:
        return self.tumbling[key].end, self.tumbling[key].start

    def _add(self, start: int, end: int, tally: Counts) -> None:
        if self._has_closed(end):
            self.hopping.late = self.hopping.late[0] + tally["cases"], self.hopping.late[1]
            return
        window = self.tumbling.get(key := f"{start}/{end}") or Tumbling(start=start, end=end)
        if window.stamp < self.hopping.stamp:
            window.stamp, self.tumbling[key] = self.hopping.stamp, window
            merge(window.tally, tally)
            self.changed.add(key)

    def _calibration(self, summary: Mapping[str, Any], question: str, group: str) -> Calibration:
        groups, promise = self.hopping.calibrations.setdefault(question, {}), summary["promises"][question]
        if group not in groups or (groups[group].kind, groups[group].limit) != (promise["kind"], promise["limit"]):
            groups[group] = Calibration(**promise)
        return groups[group]

    def _advance(self, summary: Mapping[str, Any]) -> None:
        """The watermark trails the slowest partition by one window, and takes effect a beat later, when the cases
        that were on their way between partitions or stages have arrived.

        A quiet partition follows the others a beat behind, so a burst that is on its way to it is still waited for.
        Once all are quiet, the time that they stay so counts, but only to close what is open: the next events may
        be a day's old ones.
        """
        state, length, reached = self.hopping, summary["window"], self.hopping.reached
        for partition, time in summary.get("reached", {}).items():
            reached[partition] = max(time, reached.get(partition, time))
            state.quiet.pop(partition, None)
        if not reached:
            return
        latest = max(reached.values())
        for partition, span in summary.get("quiet", {}).items():
            if partition in state.quiet:
                reached[partition] = max(state.quiet[partition][1], reached.get(partition, 0))
            state.quiet[partition] = span, latest
        partitions = list(map(str, range(summary["partitions"])))
        if all(partition in reached for partition in partitions):
            slowest = min(reached[partition] for partition in partitions)
            waited = min(state.quiet.get(partition, (0, 0))[0] for partition in partitions) * (slowest == latest)
            mark = min(slowest + waited - length, latest - latest % length + length)
            if state.coming is None or state.stamp[0] - state.coming[0] >= min(BEAT, length):
                state.watermark = state.coming and state.coming[1]
                state.coming = state.stamp[0], max(mark, state.watermark or mark)

    def _strange(self, summary: Mapping[str, Any]) -> Iterator[Output]:
        times = list(summary.get("reached", {}).values() or self.hopping.reached.values() or [summary["at"]])
        for question, digits in summary.get("strange", {}).items():
            move = self.hopping.strangeness.setdefault(question, Strangeness()).hear(digits)
            yield from self._drift("question", question, move, min(times), max(times))

    def _drift(self, kind: str, name: str, move: Move | None, start: int, end: int) -> Iterator[Output]:
        merge(self.hopping.alarms, {kind: {name: int(move is not None)}})
        if move:
            id = f"{kind}/{name}/{self.hopping.stamp[0]}/{self.hopping.alarms[kind][name]}"
            record = {"format": FORMAT, "id": id, "kind": kind, "name": name, "at": iso(self.hopping.stamp[0])}
            yield Output("drift", id, record | {"start": iso(start), "end": iso(end)} | move._asdict())

    def _close(self, window: Tumbling) -> Iterator[Output]:
        state, tally, length = self.hopping, window.tally, window.end - window.start
        record = {"format": FORMAT, "start": iso(window.start), "end": iso(window.end), "cases": tally["cases"]}
        record |= {"late": state.late[0] - state.late[1], "by": tally["by"], "answers": tally["answers"]}
        yield Output("_windows", f"{record['start']}/{record['end']}", record)
        first = state.span[0] if state.span else window.start
        state.span, state.late = (max(first, window.end - HOPS * length), window.end), (state.late[0], state.late[0])

        watched = len(tally["answers"]) + len(tally["fields"])
        for kind, features in (("answers", tally["answers"]), ("field", tally["fields"])):
            for name, cells in features.items():
                found = state.shares.setdefault(kind, {}).setdefault(name, Shares()).hear(cells, window.start, watched)
                move, start = found or (None, 0)
                yield from self._drift(kind, name, move, start, window.end)
        for question, groups in state.calibrations.items():
            for group, calibration in groups.items():
                calibration.close(window.end, length, tally["gates"].get(question, {}).get(group, {}))

    def _calibrations(self, summary: Mapping[str, Any], number: int, closed: bool) -> Iterator[Output]:
        """Each is published when a window closes, when its order changes, and before it goes stale."""
        (clock, offset), span, refresh = self.hopping.stamp, self.hopping.span, min(REFRESH, summary["window"])
        for question in summary["promises"]:  # another is kept: during a deploy, two catalogs write summaries
            for group, calibration in self.hopping.calibrations.get(question, {}).items():
                order = calibration.stopped, calibration.step
                if closed or calibration.published[1:] != order or clock - calibration.published[0] >= refresh:
                    calibration.published, number = (clock, *order), number + 1
                    version = f"{clock}.{offset}.{number}"
                    record = {"format": FORMAT, "version": version, "question": question, "group": group}
                    record |= {"at": iso(clock), "expires": iso(clock + LIFE * refresh)}
                    record |= {"start": span and iso(span[0]), "end": span and iso(span[1])}
                    yield Output("calibration", version, record | calibration.standing())
