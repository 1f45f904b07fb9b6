"""Ordering an app's workers to decide open reviews again, and following what they do."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.revisions.orders import Choice, Chooser, Order, Tally, summary
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.streams.client.parameters import login_name
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, offsets_at_end
from vouchline.streams.kafka.parcels import encode_request
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics
from vouchline.terminal.progress import progress

_OUTCOME_TOPICS = ("decisions", "_skips", "dead")
_FLUSH_EVERY = 10_000
_UNREADABLE = (InvalidEvent, ValueError, LookupError, TypeError, AttributeError)

log = logging.getLogger("vouchline")


def redecide(
    app: CompiledApp, reader: Reader, topics: Topics, choice: Choice, by: str | None, patience: float
) -> dict[str, Any]:
    """Give the orders, and count their outcomes until all are known or none has come for `patience` seconds."""
    with progress("Reading the reviews"):
        tally = Tally(chosen_orders(app, reader, topics, choice), login_name() if by is None else by, choice.note)
    if choice.dry_run or not tally.orders:
        return summary(choice, [tally])
    short_names = {topics[short]: short for short in _OUTCOME_TOPICS}
    framers = {short: _framer(reader, short) for short in _OUTCOME_TOPICS}
    # What happened to a review between its reading and these offsets is told by the skip of its order.
    offsets = offsets_at_end(reader, short_names)
    send_orders(reader, topics, tally)
    with (
        closing(ExternalOffsetReader(reader, set(offsets), offsets)) as feed,
        progress("Deciding again", "reviews", len(tally.orders)) as work,
    ):
        last_news = time.monotonic()
        while tally.pending and time.monotonic() - last_news < patience:
            for record in feed.poll():
                short = short_names[record.topic]
                with suppress(*_UNREADABLE):  # a tombstone, or a record that `verify` reports
                    note_record(tally, short, framers[short].decode(record.value or b""))
            if tally.fates.total() > work.done:
                work.done, last_news = tally.fates.total(), time.monotonic()
    return summary(choice, [tally])


def chosen_orders(app: CompiledApp, reader: Reader, topics: Topics, choice: Choice) -> list[Order]:
    """It reads the whole reviews topic, and keeps none of the events."""
    chooser, framer = Chooser(app.plan, choice), _framer(reader, "reviews")
    orders: dict[bytes | None, Order] = {}
    unreadable: dict[bytes | None, Exception] = {}
    for record in reader.whole(topics["reviews"]):
        orders.pop(record.key, None)
        unreadable.pop(record.key, None)
        try:
            if record.value and (order := chooser.order_for(framer.decode(record.value))):
                orders[record.key] = order
        except _UNREADABLE as error:
            unreadable[record.key] = error.with_traceback(None)
    if unreadable:
        problem = f"{len(unreadable):,} of the reviews cannot be read: {next(iter(unreadable.values()))}"
        if not orders:
            raise VouchlineError(problem)
        log.warning("%s", problem)
    return list(orders.values())


def send_orders(reader: Reader, topics: Topics, tally: Tally) -> None:
    send_requests(reader, topics, map(tally.request, range(len(tally.orders))))


def send_requests(reader: Reader, topics: Topics, requests: Iterable[RequestInput]) -> None:
    """Send each to the partition of its event's id, and wait until the broker has them all."""
    inbox = topics["_inbox"]
    reader.require("Write", [inbox])
    producer = reader.connection.producer({"message.timeout.ms": int(3000 * REQUEST_TIMEOUT)})
    failures: list[Any] = []

    def delivered(error: Any, _message: object) -> None:
        if error:
            failures.append(error)

    unsent = iter(requests)
    while some := list(islice(unsent, _FLUSH_EVERY)):
        for request in some:
            producer.produce(inbox, encode_request(request), None, topics.partition_for(request.event_id), delivered)
        producer.flush()
        if failures:
            raise Unavailable(f"not all of the orders reached {inbox} ({failures[0].str()}); give them again")


def note_record(tally: Tally, short: str, found: dict[str, Any]) -> None:
    """Tell the tally of a record on the topic with this short name."""
    if short == "decisions":
        tally.note_decision(found)
    elif short == "_skips":
        tally.note_skip(found["origin"])
    elif short == "dead":
        tally.note_dead_letter(found["kind"], found["reason"])


def _framer(reader: Reader, short: str) -> Framer:
    return Framer(FORMAT_OF[short], short, False, registry_at(reader.connection))
