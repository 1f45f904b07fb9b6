"""The calibration records that a server has read, thinned series by series so that no change of state is lost."""

import threading
from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from operator import itemgetter
from typing import Any

Record = dict[str, Any]
"""A record of the calibration topic, as `calibration.avsc` describes it."""

HELD = 600
"""To how many records a series is thinned, beside its changes of state."""
_FOR_ALL_CHARTS = 2400
_FEWEST_FOR_A_CHART = 20
_at = itemgetter("at")


class _Series:
    """The records of one question, group and term, oldest first. Those of equal time stay in the topic's order."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._versions: set[str] = set()
        self._thin_at = 2 * HELD

    def add(self, record: Record) -> None:
        if record["version"] in self._versions:  # the windows role publishes some again after a crash
            return
        self._versions.add(record["version"])
        insort(self.records, record, key=_at)
        if len(self.records) >= self._thin_at:
            self.records = thinned(self.records, HELD)
            self._versions = {one["version"] for one in self.records}
            self._thin_at = len(self.records) + max(HELD, len(self.records) // 2)


class PromiseHistory:
    """Every promise's records over time. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._series = defaultdict[tuple[str, str, str], _Series](_Series)

    def add(self, record: Record) -> None:
        """Raises LookupError, TypeError or ValueError for what is no calibration record."""
        term = "" if record["kind"] in ("max_error", "max_risk") else record["kind"]
        name = record["question"], record["group"], term
        if not all(isinstance(text, str) for text in (*name, record["version"], record["state"])):
            raise TypeError("it is no calibration record")
        _seconds(record)
        with self._lock:
            self._series[name].add(record)

    def for_charts(self) -> list[Record]:
        """The records of all series, oldest first. The more series there are, the further each is thinned."""
        with self._lock:
            series = [list(one.records) for one in self._series.values()]
        each = min(HELD, max(_FOR_ALL_CHARTS // max(len(series), 1), _FEWEST_FOR_A_CHART))
        return sorted((record for records in series for record in thinned(records, each)), key=_at)


def thinned(records: Sequence[Record], most: int) -> list[Record]:
    """The first record of a series, the last of each of `most` equal spans of time, and both sides of each change.

    A change is one of the state, or of the promised limit.
    """
    if len(records) <= most:
        return list(records)
    start = _seconds(records[0])
    length = (_seconds(records[-1]) - start) / most or 1
    last_of_span = {(_seconds(record) - start) // length: place for place, record in enumerate(records)}
    kept = {0, *last_of_span.values()}
    for place, (before, after) in enumerate(pairwise(records)):
        if before["state"] != after["state"] or before.get("limit") != after.get("limit"):
            kept |= {place, place + 1}
    return [records[place] for place in sorted(kept)]


def _seconds(record: Record) -> float:
    return datetime.fromisoformat(record["at"]).timestamp()
