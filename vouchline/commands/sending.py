"""`send` and `ask`: the commands that read a file of events."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from pydantic import BaseModel

from vouchline.commands import BAD_INPUT, OK
from vouchline.commands.opening import print_json
from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.files import rows, source_of
from vouchline.schemas.records import Label
from vouchline.sinks.render.terminal import counted, printable
from vouchline.streams.client.client import Client

_Result = TypeVar("_Result")
log = logging.getLogger("vouchline")


class GoodRows(Generic[_Result]):
    """What `use` makes of each row. A row that it refuses is reported, and the rest go on.

    With `deciding`, the rows are the app's events, and a deletion is skipped and counted, as a worker does.
    """

    def __init__(
        self, file: str, model: type[BaseModel], use: Callable[[bytes], _Result], app: App, deciding: bool = False
    ) -> None:
        self._file, self._model, self._use, self._deciding = file, model, use, deciding
        self._reader = compiled(app).reader
        self.refused = self.line = 0

    def __iter__(self) -> Iterator[_Result]:
        source, deletions = source_of(self._file), 0
        for row in rows(self._file, self._model, self._reader.hidden):
            self.line, content = row
            try:
                if isinstance(content, InvalidEvent):
                    raise content
                if self._deciding and self._reader.is_deletion(content):
                    deletions += 1
                else:
                    yield self._use(content)
            except InvalidEvent as error:
                self.refused += 1
                log.error("%s", printable(f"{source}, line {self.line}: {error}"))
        if deletions:
            log.info("%s: skipped %s", printable(source), counted(deletions, "deletion"))
        if not self.line:
            log.warning("%s has no rows", printable(source))


def send(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    client = Client(app, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)
    model, keyed = (Label, client._keyed_label) if arguments.topic == "labels" else (app.model, client._keyed_event)
    good = GoodRows(arguments.file, model, keyed, app)
    sent = client._produce(arguments.topic, good)
    log.info("sent %s to %s%s", sent, client._topics[arguments.topic], f"; refused {good.refused}" * bool(good.refused))
    return BAD_INPUT if good.refused else OK


def ask(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    good = GoodRows(arguments.file, app.model, app.decide, app, deciding=True)
    for decision in good:
        print_json(decision.to_dict())
    return BAD_INPUT if good.refused else OK
