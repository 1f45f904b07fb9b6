"""A desk with no broker: it decides in this process, and keeps nothing past its end."""

import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from vouchline.processors.app import App
from vouchline.processors.dispatch.labels import review_of
from vouchline.processors.dockets import Dockets
from vouchline.processors.replay import run_again
from vouchline.processors.state import Memory
from vouchline.processors.verification import read_chain
from vouchline.schemas.chain import Trace, fresh
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import iso, now, show
from vouchline.serving.desk import MOST_WAITING, Busy, Desk, NotFound

_TRACES = 20_000


class LocalDesk(Desk):
    def __init__(self, app: App) -> None:
        super().__init__(app)
        self._decided: OrderedDict[str, Decision] = OrderedDict()
        self._seen, self._turn = Memory(), threading.Lock()
        # History depends on order, so events are decided side by side only where one may take long.
        self._threads = ThreadPoolExecutor(8 if app._pipeline.plan.slow else 1)
        self._room = threading.Semaphore(MOST_WAITING)
        app._live  # noqa: B018 (a missing model shows now)

    def unready(self) -> str | None:
        return None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _send(self, raw: bytes, id: str, key: str) -> str:
        if not self._room.acquire(blocking=False):
            raise Busy(f"{MOST_WAITING} events are waiting already")
        self._threads.submit(self._decide, raw, id, place := fresh().hex()).add_done_callback(
            lambda _: self._room.release()
        )
        return place

    def _decide(self, raw: bytes, id: str, place: str) -> None:
        pipeline = self.app._pipeline
        try:
            event = pipeline.reader.read(self.app._unframe(raw), id, now())
            assert event
            with self._turn:
                admission = (dockets := Dockets(self._seen, now(), pipeline.horizon)).admit(event)
                dockets.save()
            if admission == "conflict":
                raise InvalidEvent(f"conflict: the id {show(id)} has come before with another payload")
            if admission == "repeat":
                return self.index.put("skipped", place, {"at": iso(now())})
            return self._keep(self.app._decide_read(event, self.app._memory, self.app._live))
        except Exception as error:  # whoever waits must hear of it
            return self.index.put("refused", place, {"at": iso(now()), "reason": str(error)})

    def _keep(self, decision: Decision) -> None:
        record, review = decision.to_dict(), self.index.get("reviews", decision.case)
        if not decision.revision:
            review = review_of(run_again(self.app._pipeline, decision.case, read_chain(decision.trace)), record)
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
            self._decided[decision.case] = revised = self.app.rule_on(
                decision, label.question, label.value, by=label.by
            )
        self._keep(revised)
        return ""

    def trace(self, case: str) -> Trace:
        if case not in self._decided:
            raise NotFound(f"there is no case {show(case)}")
        return self._decided[case].trace
