"""Reading and changing the desk's state of a case. This store is in memory; `kafka_store` shares one among servers."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count

from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.values import now
from vouchline.serving.desk.ledger import Ledger, claim_key, visit_key
from vouchline.serving.desk.records import CaseState, Visit, encode

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_ATTEMPTS = 20
_REMEMBERED = 30 * DAY

Move = Callable[[CaseState, int], CaseState]
"""From a case's state and the time, its next state. It raises to refuse."""


class DeskStore:
    """Threads may share one."""

    warning: str | None = None
    """Why other servers do not see what is stored here, if they should."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._lock = threading.Condition()
        self._offsets = count()
        self._postponed: list[tuple[str, Move]] = []

    def now(self) -> int:
        """The desk's clock."""
        return now()

    def catch_up(self) -> None:
        """Wait until all that other servers have stored so far shows here."""

    def close(self) -> None:
        """Stop its thread."""

    def _append(self, key: str, value: bytes) -> bool:
        """Write a record, and fold it in. Returns whether it stood as a claim."""
        with self._lock:
            return self._ledger.take(next(self._offsets), key, value)

    def _remove(self, keys: Iterable[str]) -> None:
        """Write tombstones, without waiting. One that is lost is written again by a later `tidy`."""
        with self._lock:
            for key in keys:
                self._ledger.take(next(self._offsets), key, None)

    def state(self, case: str) -> CaseState:
        with self._lock:
            return self._ledger.standing(case).state

    def states(self) -> dict[str, CaseState]:
        with self._lock:
            return dict(self._ledger.states)

    def change(self, case: str, move: Move) -> CaseState:
        """Make a move, and return the new state. If another came between, it is made again from that one's state."""
        for _ in range(_ATTEMPTS):
            self.catch_up()
            with self._lock:
                before = self._ledger.standing(case)
            at = self.now()
            after = move(before.state, at)
            if after == before.state:
                return after
            after = after.model_copy(update={"at": at})
            stood = self._append(claim_key(case, before.turn + 1, fresh().hex()[:16]), encode(after))
            self.tidy(case)
            if stood:
                return after
        raise Unavailable("too many others are changing this case at the desk; try again")

    def postpone(self, case: str, move: Move) -> None:
        """Keep a move that could not be made, for `make_postponed`. It must be harmless to make it twice."""
        self._postponed.append((case, move))

    def make_postponed(self) -> None:
        for postponed in list(self._postponed):
            self.change(*postponed)
            with suppress(ValueError):  # another thread has made it too
                self._postponed.remove(postponed)

    def tidy(self, case: str) -> None:
        """Remove the case's claims that no longer count."""
        with self._lock:
            keys = self._ledger.superseded(case)
        self._remove(keys)

    def drop(self, case: str, state: CaseState) -> None:
        """Remove all of a case, unless it has left `state`. The standing claim goes last, or another might stand."""
        with self._lock:
            standing = self._ledger.standing(case)
            keys = [*self._ledger.superseded(case), standing.key] if standing.key and standing.state == state else []
        self._remove(keys)

    def note_visit(self, reviewer: str) -> None:
        """Remember a name, so that others can hand cases to it."""
        with self._lock:
            last = self._ledger.visits.get(reviewer, 0)
        if self.now() - last > DAY:
            self._append(visit_key(reviewer), encode(Visit(at=self.now())))

    def visitors(self) -> set[str]:
        """The reviewers of the last 30 days. Any others are forgotten."""
        with self._lock:
            visits = dict(self._ledger.visits)
        recent = {name for name, at in visits.items() if self.now() - at < _REMEMBERED}
        self._remove(map(visit_key, visits.keys() - recent))
        return recent
