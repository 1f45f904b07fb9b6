"""A desk with no broker: it decides in this process, and keeps nothing past its end."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.audit.replay import run_again
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.engine.event_index import Dockets
from vouchline.processors.engine.labels import review_of
from vouchline.schemas.chain import Trace, fresh
from vouchline.schemas.events import Event
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import iso, now, show
from vouchline.serving.backend.index import KEPT
from vouchline.serving.backend.protocol import MOST_WAITING, Backend, Busy, NotFound, Sent, worded

_TRACES = 20_000


class _Expiring:
    """State that drops what has expired, and past `most` keys the least lately written."""

    def __init__(self, most: float = float("inf")) -> None:
        self._most, self._held = most, OrderedDict[bytes, tuple[bytes, int]]()

    def get(self, key: bytes) -> bytes | None:
        return self._held[key][0] if key in self._held else None

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        self._held[key] = value, expires
        self._held.move_to_end(key)
        while self._held and (len(self._held) > self._most or next(iter(self._held.values()))[1] < now()):
            self._held.popitem(last=False)


class InProcessBackend(Backend):
    def __init__(self, runtime: AppRuntime) -> None:
        super().__init__(runtime)
        self._decided: OrderedDict[str, Decision] = OrderedDict()
        # A history that was dropped early would change answers, so only time bounds those.
        self._seen, self._histories, self._turn = _Expiring(KEPT), _Expiring(), threading.RLock()
        # History depends on order, so events are decided side by side only where one may take long.
        self._threads = ThreadPoolExecutor(8 if self.app.plan.slow else 1)
        self._queue = threading.Semaphore(MOST_WAITING)
        runtime.context  # noqa: B018 (a missing model shows now)

    def unready(self) -> str | None:
        return None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _send(self, raw: bytes, id: str, key: str) -> Sent:
        event = self.app.reader.read(self.app.unframe(raw), id, now())
        assert event
        if not self._queue.acquire(blocking=False):
            raise Busy(f"{MOST_WAITING} events are waiting already")
        place = fresh().hex()
        self._threads.submit(self._decide, event, place).add_done_callback(lambda _: self._queue.release())
        return Sent(id, place, place)

    def _decide(self, event: Event, place: str) -> None:
        with self._dockets() as dockets:
            admission = dockets.admit(event)
        if admission == "repeat":
            return self._note("skipped", place)
        if admission == "conflict":
            why = f"conflict: the id {show(event.id)} has come before with another payload"
            return self._note("refused", place, reason=why)
        try:
            decision = self.runtime.decide_read(event, self._histories, self.runtime.context)
            self._keep(decision)
        except Exception as error:  # whoever waits must hear of it, and may send it again
            with self._dockets() as dockets:
                dockets.release(event.id, event.key)
            return self._note("refused", place, reason=worded(error))
        return self._note("decided", place, case=decision.case)

    @contextmanager
    def _dockets(self) -> Iterator[Dockets]:
        with self._turn:
            yield (dockets := Dockets(self._seen, now(), self.app.horizon))
            dockets.save()

    def _note(self, outcome: str, place: str, **told: str) -> None:
        self.index.put(outcome, place, {"at": iso(now()), **told})

    def _keep(self, decision: Decision) -> None:
        record, review = decision.to_dict(), self.index.get("reviews", decision.case)
        if not decision.revision:
            review = review_of(run_again(self.app.pipeline, decision.case, read_chain(decision.trace)), record)
        elif review:
            still_open = {name: held for name, held in review["questions"].items() if decision[name].by != "human"}
            review = review | {"questions": still_open} if still_open else None
        with self._turn:
            self._decided[decision.case] = decision
            if len(self._decided) > _TRACES:
                self.index.put("reviews", self._decided.popitem(last=False)[0], None)
        self.index.put("reviews", decision.case, review)
        self.index.add(record)

    def _label(self, label: Label) -> str:
        with self._turn:
            decision = self._decided[label.case or ""]
            revised = self.runtime.rule_on(decision, label.question, label.value, by=label.by)
            if any(one.name == label.question and not one.source for one in self.app.plan.learned):
                self.runtime.teach(decision, label.question, label.value)
            self._keep(revised)
        return ""

    def trace(self, case: str) -> Trace:
        if case not in self._decided:
            raise NotFound(f"there is no case {show(case)}")
        return self._decided[case].trace
