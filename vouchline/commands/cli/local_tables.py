"""Giving an app its tables and parameters, for a command that decides in its own process."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from pydantic import BaseModel, create_model

from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.rows import ValidRows, file_options
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.catalog.tables import Table
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.tables.parameters import value_in_text
from vouchline.processors.tables.rows import hidden_in
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.field_paths import given_at, json_spellings
from vouchline.schemas.files import FileOptions
from vouchline.schemas.strict_json import read_object, rewritten
from vouchline.schemas.values import show
from vouchline.streams.client.parameters import parameter_named
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.state.kafka_tables import KafkaTables

log = logging.getLogger("vouchline")


@contextmanager
def local_tables(app: App, arguments: Namespace, *, warn: bool = True) -> Iterator[None]:
    """Within the block the app has what --set, --table and --from-topics give it, in that order of precedence.

    With `warn`, it logs each table that is left empty.
    """
    plan, tables = compiled(app).plan, runtime(app).tables
    for name, value in assigned_values(compiled(app), arguments.set).items():
        app.set(name, value, by="--set")
    for name, file in arguments.table:
        if name not in plan.tables:
            known = ", ".join(plan.tables) or "none"
            raise VouchlineError(f"no question of {app.name} reads a table {show(name)}; its tables are {known}")
        _TableFile(app, plan.tables[name]).load(file, file_options(arguments))
    with ExitStack() as stack:
        if arguments.from_topics and plan.joined:
            reader = open_reader(arguments)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="vouchline-")))
            copies = KafkaTables(compiled(app), reader, prepare(reader, compiled(app)), folder)
            stack.enter_context(closing(copies)).load(Event())
            tables.behind = copies
        for name in plan.tables if warn else ():
            if not tables.has(name):
                log.warning("the table %s has no rows here; give --table %s=FILE, or --from-topics", name, name)
        yield


def assigned_values(app: CompiledApp, assignments: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """The values of `NAME=VALUE` arguments."""
    values = {}
    for name, text in assignments:
        if name in values:
            raise VouchlineError(f"{name} is given twice")
        values[name] = value_in_text(name, parameter_named(app, name).hint, text)
    return values


class _Columns(BaseModel):
    """The columns that a table's file may have beside a row's fields."""

    at: datetime | None = None
    deleted: bool = False


class _TableFile:
    """Reads a file of a table's rows. See docs/guides/join-tables.md for its columns."""

    def __init__(self, app: App, table: Table) -> None:
        self._app = app
        self._table = table
        self._key_columns = table.key_fields or (table.on[0].rpartition(".")[2],)

    def load(self, file: str, options: FileOptions) -> None:
        hidden = hidden_in(self._table, compiled(self._app).sensitive)
        rows = ValidRows(file, self._columns(), self._put, self._app, options, hidden=hidden)
        for _ in rows:
            pass
        if rows.refused:
            raise VouchlineError(f"{rows.refused:,} of the rows of the table {self._table.name} could not be read")

    def _columns(self) -> type[BaseModel]:
        model = self._table.model
        fields: dict[str, Any] = {name: (str, None) for name in self._key_columns if name not in model.model_fields}
        for name, hint in (("key", str), ("at", datetime), ("deleted", bool)):
            fields[f"record_{name}"] = (hint, None)
        return create_model("Row", __base__=model, **fields)

    def _put(self, content: bytes) -> None:
        row = read_object(content)
        try:
            columns = _Columns(at=row.pop("record_at", None), deleted=row.pop("record_deleted", None) or False)
        except ValueError:
            raise InvalidEvent("record_at is a time, and record_deleted is true or false") from None
        key = self._key(row)
        self._app.put(self._table.name, key, None if columns.deleted else rewritten(row), at=columns.at)

    def _key(self, row: dict[str, Any]) -> Any:
        """Takes the columns that only give the key out of the row."""
        if "record_key" in row:
            return row.pop("record_key")
        model = self._table.model
        fields = {name: given_at(row, json_spellings(model, name)) for name in self._key_columns}
        if absent := [name for name in self._key_columns if name not in row and fields[name] is None]:
            raise InvalidEvent(f"it has no column {absent[0]}, nor record_key, to give its key")
        return {name: fields[name] if name in model.model_fields else row.pop(name) for name in self._key_columns}
