"""Read a file of rows, and report each bad one."""

import logging
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from pydantic import BaseModel

from vouchline.processors.app.app import App, compiled
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.files import rows, source_of
from vouchline.sinks.render.terminal import counted, printable

log = logging.getLogger("vouchline")


_Result = TypeVar("_Result")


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
