"""The backend with no broker: the engine runs in this process, and nothing outlasts it."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.drivers.case_file import CaseFile
from vouchline.processors.drivers.local import LocalDriver, local_record, waiting_for_repair
from vouchline.processors.engine.case_codec import ticket_of
from vouchline.processors.engine.effects import Effects
from vouchline.processors.engine.inputs import CaseInput, EventInput, LabelInput, RequestInput
from vouchline.processors.engine.revisions.orders import Tally
from vouchline.schemas.chain import Trace
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.values import dump, iso, now, show
from vouchline.serving.backend.protocol import MOST_WAITING, Backend, Busy, NotFound, Sent, message_of
from vouchline.serving.trace_context import event_headers

TRACES_KEPT = 20_000
"""How many of the newest traces it keeps, beside those of the cases that may still be revised."""

_SLOW_CASES_AT_ONCE = 8
_TICK = 0.02
"""The seconds between two looks for timers that are due."""

log = logging.getLogger("vouchline")


class _Room:
    """Counts the events that have no outcome yet, wherever they wait. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._undecided: set[str] = set()
        self._with_slow_path: set[str] = set()
        """A deadline may decide one of these, and it still takes its turn there."""

    def enter(self, record: KafkaRecord) -> None:
        with self._lock:
            if len(self._undecided | self._with_slow_path) >= MOST_WAITING:
                raise Busy(f"{MOST_WAITING} events are waiting already")
            self._undecided.add(record.place)

    def leave(self, record: KafkaRecord) -> None:
        with self._lock:
            self._undecided.discard(record.place)

    def enter_slow_path(self, record: KafkaRecord) -> None:
        with self._lock:
            self._with_slow_path.add(record.place)

    def leave_slow_path(self, record: KafkaRecord) -> None:
        with self._lock:
            self._with_slow_path.discard(record.place)


class InProcessBackend(Backend):
    """One thread decides the events in order. As on Kafka, others pass a case that is parked or with the slow path."""

    def __init__(self, runtime: AppRuntime) -> None:
        super().__init__(runtime)
        self._file = CaseFile()
        self._driver = LocalDriver(runtime.engine, self._file, self._publish)
        self._decider = ThreadPoolExecutor(1)
        self._repairers = ThreadPoolExecutor(_SLOW_CASES_AT_ONCE)
        self._room = _Room()
        self._numbers = count()
        self._closed_cases = OrderedDict[str, str]()
        """Each with the id of its event, the oldest first."""
        self._stopping = threading.Event()
        threading.Thread(target=self._keep_time, name="timers", daemon=True).start()

    def unready(self) -> str | None:
        return None

    def reload(self) -> None:
        super().reload()
        self._driver = LocalDriver(self.runtime.engine, self._file, self._publish)

    def newest_traces(self, count: int) -> list[Trace]:
        """Those of the cases that began last, the newest first."""
        firsts = self._file.query(
            "select case_id from trace where key = case_id || '/0' order by rowid desc limit ?", count
        )
        return [trace for (case,) in firsts if (trace := self._file.trace(case))]

    def close(self) -> None:
        self._stopping.set()
        for threads in (self._decider, self._repairers):
            threads.shutdown(wait=False, cancel_futures=True)

    def trace(self, case: str) -> Trace:
        if trace := self._file.trace(case):
            return trace
        raise NotFound(f"there is no case {show(case)}")

    def _send(self, raw: bytes, id: str, key: str) -> Sent:
        record = local_record(raw, now(), next(self._numbers), default_id=id)
        record.headers.update((name, value.encode()) for name, value in event_headers().items())
        self._room.enter(record)
        self._decider.submit(self._decide, record)
        return Sent(id, key, place=record.place, ticket=record.place)

    def label(self, label: Label) -> str:
        record = local_record(dump(label), now(), next(self._numbers))
        self._driver.deliver(LabelInput(record, 0))
        return record.place

    def request(self, requests: Sequence[RequestInput]) -> None:
        for request in requests:
            self._driver.deliver(request)

    def _order(self, tally: Tally, number: int = 0) -> None:
        """Each order queues the next, so that events take their turns between them."""

        def carry_out() -> None:
            try:
                self._driver.deliver(tally.request(number))
            except Exception:
                log.exception("an order to decide again failed")
                tally.settle(tally.orders[number].case, "failed")
            self._order(tally, number + 1)

        if number < len(tally.orders):
            _queue(self._decider, carry_out)

    def _keep_time(self) -> None:
        """Fire the timers while no request does."""
        pause = _TICK
        while not self._stopping.wait(pause):
            try:
                pause = _TICK / 20 if self._driver.fire_timers() else _TICK
            except Exception:
                log.exception("the timers could not be fired")
                pause = 5

    def _decide(self, record: KafkaRecord) -> None:
        try:
            self._driver.deliver(EventInput(record, 0))
        except Exception as error:  # whoever waits must hear of it, and may send the event again
            self._room.leave(record)
            self.index.note_refusal(record.place, iso(now()), message_of(error))

    def _repair(self, parked: CaseInput) -> None:
        try:
            self._driver.repair(parked)
        except Exception as error:
            self._driver.give_up(parked, message_of(error))
        finally:
            self._room.leave_slow_path(parked.record)

    def _publish(self, effects: Effects) -> None:
        """Put into the index what the backend on Kafka reads from the topics, and ask the slow path where needed."""
        at = iso(now())
        self.on_demand.take(effects)
        for case, review, *_ in effects.reviews:
            self.index.put("reviews", case, review)
        for decision, record, _ in effects.decisions:
            self._room.leave(record)
            self.index.add(decision)
            self.index.note_decision(record.place, decision)
            if not self.index.get("reviews", decision["case"]):
                self._closed_cases[decision["case"]] = decision["id"]
                self._closed_cases.move_to_end(decision["case"])
        for skip in effects.skips:
            self._room.leave(skip.record)
            self.index.note_skip(skip.record.place, at, skip.case)
        for letter in effects.dead_letters:
            self._room.leave(letter.record)
            self.index.note_refusal(letter.record.place, at, letter.reason)
        for tally in self._tallies:
            _tell(tally, effects)
        for parked in waiting_for_repair([effects]):
            if ticket_of(parked.case):
                self._room.enter_slow_path(parked.record)
            _queue(self._repairers, partial(self._repair, parked))
        self._drop_oldest_traces()

    def _drop_oldest_traces(self) -> None:
        while len(self._closed_cases) > TRACES_KEPT:
            case, event_id = self._closed_cases.popitem(last=False)
            if not self._file.may_be_revised(case, event_id):  # or else its last revision lists it again
                self._file.drop_trace(case)


def _tell(tally: Tally, effects: Effects) -> None:
    for decided in effects.decisions:
        tally.note_decision(decided.decision)
    for skip in effects.skips:
        tally.note_skip(skip.record.origin)
    for letter in effects.dead_letters:
        tally.note_dead_letter(letter.kind, letter.reason)


def _queue(threads: ThreadPoolExecutor, work: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the server is stopping
        threads.submit(work)
