"""The files of one fit as one stream of events, so that each row has the aggregates that it would have had live."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import chain, islice
from typing import NamedTuple

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.training.examples import Example, ExampleReader, Row
from vouchline.processors.training.rulings import Rulings
from vouchline.processors.training.skews import Skew, Skews
from vouchline.processors.training.unlabelled import uses_unlabelled

_LOOKAHEAD = 8
"""A row's place is judged with so many after it, so that a few absurd times do not hold its file back."""
_CALLED = "warm-up row", "row", "calibration row", "holdout row"

log = logging.getLogger("vouchline")


class RowFiles(NamedTuple):
    """The rows of each file, in its order."""

    warm_up: deque[Row]
    """They are counted in the aggregates, with their labels, and are no examples."""
    training: deque[Row]
    calibration: deque[Row]
    holdout: deque[Row]


class ExampleSets(NamedTuple):
    training: list[Example]
    calibration: list[Example]
    holdout: list[Example]
    skews: list[Skew]
    subject: str | None = None
    """The field that says whose data an example is."""
    rulings: Rulings | None = None


class _Placed(NamedTuple):
    time: int
    file: int
    number: int
    """Within its file."""
    row: Row


def example_sets(
    app: CompiledApp, reader: ExampleReader, files: RowFiles, on_row: Callable[[], None] = lambda: None
) -> ExampleSets:
    """Count the rows that `reader` has parsed, emptying `files`. Files that overlap in time are merged.

    Each severe skew is logged. Raises VouchlineError for one that would make the model worthless.
    """
    skews = Skews(app)
    skews.require_time()
    placed = [_placed(rows, file) for file, rows in enumerate(files)]
    stream: Iterable[_Placed] = merge(*placed) if app.plan.series and app.event.time else chain(*placed)
    fitted = {one.name for one in app.plan.learned} | {one.name for one in app.plan.trainable}
    sets = ExampleSets([], [], [], [], app.subject)
    destinations = None, sets.training, sets.calibration, sets.holdout
    keeps_unlabelled = any(map(uses_unlabelled, app.plan.learned))
    first_time = None
    for time, file, number, row in stream:
        example, destination = reader.open(row), destinations[file]
        skews.note(example.case, example.answers, file, f"{_CALLED[file]} {number:,}")
        first_time = time if first_time is None else first_time
        only_warms = app.plan.series and destination is not sets.holdout and fitted.isdisjoint(example.answers)
        if destination is not None and (keeps_unlabelled or not only_warms):
            destination.append(example)
        on_row()
    cases = [case for case, _ in chain(sets.training, sets.calibration, sets.holdout)]
    sets.skews.extend(skews.found(cases, first_time or 0))
    for skew in sets.skews:
        if skew.is_severe:
            log.warning("%s", skew.text)
    return sets


def _placed(rows: deque[Row], file: int) -> Iterator[_Placed]:
    """A row that is dated after any of the next few goes with the earliest of those."""
    for number in range(1, len(rows) + 1):
        time = min(row.event.time for row in islice(rows, _LOOKAHEAD + 1))
        yield _Placed(time, file, number, rows.popleft())
