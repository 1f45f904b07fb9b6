"""Tables and parameters for a driver with no broker."""

from threading import Lock
from typing import Any

from vouchline.processors.cases.failures import Failure
from vouchline.processors.catalog.tables import Parameter, Table
from vouchline.processors.state.store import NEVER
from vouchline.processors.tables.joins import NO_ROW, InForce, Tables
from vouchline.processors.tables.keys import row_key, values_in_key
from vouchline.processors.tables.parameters import Setting, Settings, stored_value
from vouchline.processors.tables.rows import EARLIEST, LATEST, RowReader
from vouchline.processors.tables.versioned_table import TableFacts, VersionedTable
from vouchline.processors.tables.versions import ALWAYS, MemoryVersions, State, Version
from vouchline.schemas.events import to_json
from vouchline.schemas.values import iso


class MemoryTables:
    """The `Tables` that `App.put` and `App.set` fill. Threads may share it."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[VersionedTable, MemoryVersions]] = {}
        self._settings = Settings()
        self._writes = 0
        self._lock = Lock()
        self.behind: Tables | None = None
        """What is read for a table that was given no row here, and for a parameter that was not set here."""

    def is_given(self, name: str) -> bool:
        """Whether the table was given a row here, or the parameter a value."""
        return name in self._tables or bool(self._settings.of(name))

    def has(self, table: str) -> bool:
        """Whether the table has been given anything to read."""
        return table in self._tables or self.behind is not None

    def row(self, table: str, key: bytes, at: int) -> InForce | Failure:
        with self._lock:
            if table in self._tables:
                return self._tables[table][0].read(key, at)
            return self.behind.row(table, key, at) if self.behind else NO_ROW

    def setting(self, parameter: str, at: int) -> InForce | Failure | None:
        return self._settings.at(parameter, at) or (self.behind.setting(parameter, at) if self.behind else None)

    @property
    def settings(self) -> Settings:
        """The changes that were made here."""
        return self._settings

    def put(self, table: Table, reader: RowReader, key: Any, row: Any, at: int | None) -> None:
        """Add a version of a row, as a record with the timestamp `at` would. Raises InvalidEvent.

        A version with neither `at` nor a time of its own replaces all others, and is in force at any time.
        """
        hashed = row_key(values_in_key(key, table))
        stored, own_time = (None, None) if row is None else reader.read(to_json(row))
        time = own_time if own_time is not None else at
        state = State.ROW if stored else State.DELETED
        with self._lock:
            if table.name not in self._tables:
                store = MemoryVersions()
                self._tables[table.name] = VersionedTable(store, TableFacts(), table.topic), store
            versioned, store = self._tables[table.name]
            if time is None:
                store.remove(hashed, ALWAYS, NEVER)
            self._writes += 1
            version = Version(
                time=ALWAYS if time is None else min(max(time, EARLIEST), LATEST),
                state=state,
                row=stored or b"",
                offset=self._writes,
                timestamp=NEVER if at is None else at,
                undated=own_time is None and table.time is not None,
            )
            versioned.write(hashed, version)

    def set(self, parameter: Parameter, value: Any, since: int | None, by: str | None, at: int | None = None) -> None:
        """Change a parameter from the time `since`, or with none for all time. Raises InvalidEvent.

        `at` is when the change was made, if the trace is to say so.
        """
        stored = stored_value(parameter.name, parameter.hint, value)
        version = {"from": None if since is None else iso(since), "by": by}
        if at is not None:
            version["at"] = iso(at)
        with self._lock:
            if since is None:
                self._settings.clear(parameter.name)
            self._settings.add(
                parameter.name, Setting(ALWAYS if since is None else since, b"", InForce(stored, version))
            )
