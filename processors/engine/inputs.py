"""Everything that a driver can deliver to the engine."""

from typing import Literal, NamedTuple

from vouchline.processors.cases.case import Case
from vouchline.processors.engine.ordering.messages import Message
from vouchline.processors.engine.records import CaseEntry, ErasureOrder
from vouchline.processors.engine.revisions.requests import Request
from vouchline.schemas.events import Event
from vouchline.schemas.records import KafkaRecord

Stop = Literal["inbox", "decision", "check", "dispatch", "gate", "repair"]
"""Where a case waits between two steps: before a stage, at the gate, or for the slow path.

In the inbox it waits for extraction, to retry a part or to make a revision.

The gate is dispatch on the global partition, which takes the cases of all keys in one order.
"""


class EventInput(NamedTuple):
    record: KafkaRecord
    partition: int
    """The partition on which it was read, which need not be the one that holds its state."""


class LabelInput(NamedTuple):
    record: KafkaRecord
    partition: int
    """The partition on which it was read."""
    forwarded: bool = False
    """Whether the engine has had it before."""


class CaseInput(NamedTuple):
    """A case in flight."""

    record: KafkaRecord
    """The record of its event."""
    stop: Stop
    case: Case | bytes
    """It is packed if it has come from another process."""


class IndexInput(NamedTuple):
    """A decided case, on its way to the partition of its event's id, where labels will look for it."""

    record: KafkaRecord
    event_id: str
    entry: CaseEntry


class ReleaseInput(NamedTuple):
    """The event of this id and key became a dead letter after it was admitted, so it may be sent again."""

    record: KafkaRecord
    event_id: str
    key: str
    case: str | None = None
    """It tells the event from others with its id and key. Version 0.1.0 sent none."""


class RequestInput(NamedTuple):
    """A request about a case, for the partition of its event's id."""

    record: KafkaRecord
    """The record of its event. For a timer or an order, it only says when that was."""
    event_id: str
    case: str
    request: Request


class MessageInput(NamedTuple):
    """A message between the partitions of an app that takes its events in order."""

    partition: int
    message: Message
    record: KafkaRecord | None = None
    """The record of the event or the label that it is about."""
    event: Event | None = None
    """That event, if it has been read in this step."""
    number: int = 0
    """Its place among the sequencer's messages in the partition's inbox, from 1. Any other message has 0."""
    latest: int = 0
    """With a number, the latest time of any event so far. A message that was lost before it was about no later one."""


AT_GATE = -1
"""Stands for the global partition, in an input that came on the gate's topic."""


class ErasureInput(NamedTuple):
    orders: list[ErasureOrder]
    partition: int


class CalibrationInput(NamedTuple):
    """An order to a risk gate, from the windows role."""

    record: KafkaRecord


class TimerInput(NamedTuple):
    """The state under a key may have expired."""

    partition: int
    key: bytes
    due: int
    """The expiry that the key had when the timer was set. The timer does nothing if that has been extended since."""


Forwarded = EventInput | LabelInput | CaseInput | IndexInput | ReleaseInput | RequestInput | MessageInput
"""The inputs that one step of the engine can hand over to another."""
Input = Forwarded | ErasureInput | CalibrationInput | TimerInput
