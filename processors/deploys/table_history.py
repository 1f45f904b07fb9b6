"""The changes of an app's decision tables that were saved in the console, in a folder beside the app's file.

The folder has a log, and a copy of each content that a table had, named by its SHA-256.
"""

import fcntl
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from pydantic import BaseModel, ValidationError

from vouchline.processors.decision_tables.parts import table_files
from vouchline.processors.engine.compiled_app import CompiledApp

log = logging.getLogger("vouchline")


class TablesState(BaseModel):
    """An app's decision tables at one time."""

    versions: list[str]
    """The catalog versions that they gave the app, and the app that `for_messages` made of it."""
    tables: dict[str, str]
    """By question, the SHA-256 of its file."""


class SavedChange(BaseModel):
    """One line of the log."""

    format: Literal[1] = 1
    at: str
    by: str
    question: str
    summary: str
    before: TablesState
    after: TablesState


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()


class TableHistory:
    """The history of the tables that `app` was loaded with. Processes may share the folder."""

    def __init__(self, app: CompiledApp) -> None:
        self.files = table_files(app.plan)
        self.folder = app.files.store.with_name(f"{app.parameters_of}.table-history")
        self._version = app.version
        self._log = self.folder / "changes.jsonl"
        self._read: tuple[object, list[SavedChange]] = None, []
        self._unsucceeded: object = None
        """The stamps of the files when `successor` last found none."""

    def changes(self) -> list[SavedChange]:
        """The oldest first."""
        stamp = _stamp(self._log)
        if stamp != self._read[0]:
            self._read = stamp, list(self._parsed())
        return self._read[1]

    def _parsed(self) -> Iterator[SavedChange]:
        with suppress(OSError):
            for number, line in enumerate(self._log.read_bytes().splitlines(), 1):
                try:
                    if line.strip():
                        yield SavedChange.model_validate_json(line)
                except ValidationError:
                    log.warning("line %d of %s cannot be read, and is left out", number, self._log)

    def contents(self, state: TablesState) -> dict[str, bytes] | None:
        """By question, what the files held then. None if a copy is gone."""
        try:
            copies = {copy.stem: copy for copy in self.folder.iterdir()}
            return {name: copies[digest].read_bytes() for name, digest in state.tables.items()}
        except (OSError, KeyError):
            return None

    def state_of(self, version: str) -> TablesState | None:
        """The tables that gave a catalog version."""
        states = (state for change in self.changes() for state in (change.before, change.after))
        return next((state for state in states if version in state.versions), None)

    def successor(self, same_version: bool = False) -> SavedChange | None:
        """The last change, if it follows from the app's version, and the files hold what it saved.

        One that changed only notes or spellings counts only with `same_version`. It is quick while nothing changes.
        """
        if not (self.files and (changes := self.changes())):
            return None
        stamps = self._read[0], same_version, [_stamp(file.path) for file in self.files.values()]
        if stamps == self._unsucceeded:
            return None
        last = changes[-1]
        is_loaded = all(last.after.tables.get(name) == digest_of(file.content) for name, file in self.files.items())
        is_news = not is_loaded and (same_version or self._version not in last.after.versions)
        if is_news and self._follows(changes) and self._is_on_disk(last.after):
            return last
        self._unsucceeded = stamps
        return None

    def _follows(self, changes: list[SavedChange]) -> bool:
        """Whether only saved changes lie between the app's version and the last. Else loading would deploy more."""
        reached = {self._version}
        for change in changes:
            if not reached.isdisjoint(change.before.versions):
                reached.update(change.after.versions)
        return not reached.isdisjoint(changes[-1].before.versions)

    def _is_on_disk(self, state: TablesState) -> bool:
        return all(state.tables.get(name) == digest_of(content) for name, content in self.on_disk().items())

    def on_disk(self) -> dict[str, bytes]:
        """By question, what its file holds now. One that cannot be read counts as empty."""
        contents = dict.fromkeys(self.files, b"")
        for name, file in self.files.items():
            with suppress(OSError):
                contents[name] = file.path.read_bytes()
        return contents

    def unwritable(self, question: str) -> Path | None:
        """A file or folder that saving a question's table would write to, and may not."""
        file = self.files[question].path.resolve()
        own = [path for path in (self.folder, self._log) if path.exists()] or [self.folder.parent]
        return next((path for path in (file, file.parent, *own) if not os.access(path, os.W_OK)), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other processes wait to save. Raises OSError."""
        self.folder.mkdir(exist_ok=True)
        with self._log.open("ab") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            yield

    def save(self, change: SavedChange, contents: Mapping[str, bytes]) -> None:
        """Record a change, and then replace the file. Call it while `locked`. Raises OSError, with nothing changed."""
        file = self.files[change.question].path.resolve()
        on_disk = self.on_disk()
        for name, loaded in self.files.items():
            for content in {loaded.content, on_disk[name], contents[name]}:
                _write(self.folder / f"{digest_of(content)}{loaded.path.suffix}", content, like=loaded.path)
        earlier = self._log.read_bytes()
        with self._log.open("ab", buffering=0) as lines:
            try:
                opening = b"" if earlier[-1:] in (b"", b"\n") else b"\n"
                lines.write(opening + change.model_dump_json().encode() + b"\n")
                os.fsync(lines.fileno())
                _write(file, contents[change.question], like=file)
            except OSError:
                lines.truncate(len(earlier))
                raise


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


def _write(path: Path, content: bytes, like: Path) -> None:
    """Replace a file in one step, so that no reader sees a part of it. It gets the permissions of `like`."""
    with NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
        try:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            shutil.copymode(like, draft.name)
            Path(draft.name).replace(path)
        except OSError:
            Path(draft.name).unlink()
            raise
