"""A folder of Parquet files with cases that have left Kafka: each record's own bytes, so that hashes still hold."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import duckdb

from vouchline.processors.audit.grouping import Kind, Piece, Stored
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import dump, iso, now
from vouchline.sinks.duckdb.database import NO_DOWNLOADS, literal, quoted

FORMAT = 1
_COLUMNS = "{'case_id': 'varchar', 'topic': 'varchar', 'key': 'varchar', 'value': 'varchar'}"


class Archive:
    def __init__(self, folder: Path, app: str) -> None:
        self.folder, self._app = folder, app

    def files(self) -> list[Path]:
        if not self.folder.is_dir():
            raise VouchlineError(f"there is no folder {self.folder}")
        pattern = f"{self._app}-{'[0-9]' * 8}T*-*.parquet"
        # Unlike `glob`, `iterdir` does not pass off a folder that it may not read as empty.
        return sorted(file for file in self.folder.iterdir() if file.match(pattern))

    @contextmanager
    def _on(self, file: Path, existing: bool = True) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with closing(duckdb.connect(config={**NO_DOWNLOADS, "threads": 1, "temp_directory": ""})) as db:
                if existing:
                    self._vet(file, db)
                yield db
        except duckdb.Error as error:
            raise VouchlineError(f"{file}: {error}") from None

    def _vet(self, file: Path, db: duckdb.DuckDBPyConnection) -> None:
        told = dict(db.execute(f"select key, value from parquet_kv_metadata({quoted(file)})").fetchall())
        if told.get(b"app") != self._app.encode() or not told.get(b"format", b"").isdigit():
            raise VouchlineError(f"{file} is no archive of {self._app}")
        if int(told[b"format"]) > FORMAT:
            raise VouchlineError(f"{file} was written by a later release of Vouchline; upgrade this one")

    def pieces(self, files: Iterable[Path] | None = None) -> Iterator[Piece]:
        for file in self.files() if files is None else files:
            with self._on(file) as db:
                db.execute(f"select case_id, topic, key, value from {quoted(file)} where topic != 'catalogs'")
                while rows := db.fetchmany(5000):
                    for case, topic, key, value in rows:
                        yield case, Kind.ARCHIVE if topic == "trace" else Kind.ARCHIVED_DECISION, key, value

    def manifests(self) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for file in self.files():
            with self._on(file) as db:
                found |= dict(db.execute(f"select key, value from {quoted(file)} where topic = 'catalogs'").fetchall())
        return found

    def add(self, cases: Collection[Stored]) -> Path:
        """A new file, which is on the disk when this returns."""
        self.folder.mkdir(parents=True, exist_ok=True)
        moment = "".join(char for char in iso(now())[:19] if char.isalnum())
        file = self.folder / f"{self._app}-{moment}-{os.urandom(4).hex()}.parquet"
        with TemporaryFile() as lines, self._on(file, existing=False) as db:
            for case, topic, key, value in _rows(cases):
                lines.write(dump({"case_id": case, "topic": topic, "key": key, "value": value and value.hex()}) + b"\n")
            lines.seek(0)
            rows = f"read_ndjson('/dev/fd/{lines.fileno()}', columns = {_COLUMNS})"
            self._write(db, f"select * replace (unhex(value) as value) from {rows}", file)
        return file

    def erase(self, cases: Collection[str]) -> list[Path]:
        """Write again each file that has values of these cases, without them. Returns those files."""
        changed, named = [], f"case_id in (select unnest(string_split({literal(' '.join(cases))}, ' ')))"
        doomed = f"({named} and topic != 'catalogs' and (topic = 'decisions' or contains(key, '/v')))"
        for file in self.files():
            with self._on(file) as db:
                if db.execute(f"select 1 from {quoted(file)} where {doomed} and value is not null limit 1").fetchall():
                    kept = f"select * replace (case when not {doomed} then value end as value) from {quoted(file)}"
                    self._write(db, f"from ({kept}) where topic != 'decisions' or value is not null", file)
                    changed.append(file)
        return changed

    def _write(self, db: duckdb.DuckDBPyConnection, rows: str, file: Path) -> None:
        draft, told = file.with_name(f".{file.name}.draft"), f"{{app: '{self._app}', format: '{FORMAT}'}}"
        try:
            db.execute(f"copy ({rows}) to {quoted(draft)} (format parquet, compression zstd, kv_metadata {told})")
            _sync(draft)
            draft.replace(file)
            _sync(self.folder)
        finally:
            draft.unlink(missing_ok=True)


def _rows(cases: Collection[Stored]) -> Iterator[tuple[str, str, str, bytes | None]]:
    yield from (("", "catalogs", *manifest) for manifest in next(iter(cases)).trace.manifests.items())
    for stored in cases:
        yield from ((stored.trace.case, "trace", *record) for record in stored.trace.records.items())
        if None not in stored.trace.records.values():  # the decisions topic still has those of an erased case
            yield from ((stored.trace.case, "decisions", *decision) for decision in stored.decisions.items())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
