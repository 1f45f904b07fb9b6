"""The scratch databases in which a server holds what it has read. Each is filled anew at each start."""

import sqlite3
import threading
from typing import Any

from vouchline.schemas.values import parse

JsonRecord = dict[str, Any]

_CACHE_KB = 16_000  # cases have random names, so each new one touches another page of their index


class Scratch:
    """A SQLite database in a file that has no name. Threads may share one."""

    def __init__(self, tables: str) -> None:
        self.connection = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self.lock = threading.RLock()
        """Hold it around statements that must see one state."""
        settings = f"pragma secure_delete = on; pragma journal_mode = off; pragma cache_size = -{_CACHE_KB}"
        self.connection.executescript(f"{settings}; {tables}")
        self.run("begin")  # nothing is ever rolled back or recovered, so a long transaction saves the cost of commits

    def run(self, sql: str, *values: Any) -> list[Any]:
        with self.lock:
            return self.connection.execute(sql, values).fetchall()

    def column(self, sql: str, *values: Any) -> list[Any]:
        """The first value of each row."""
        return [row[0] for row in self.run(sql, *values)]

    def records(self, sql: str, *values: Any) -> list[JsonRecord]:
        """The first value of each row, parsed."""
        return [parse(row[0]) for row in self.run(sql, *values)]

    def flush(self) -> None:
        """Commit, which lets SQLite overwrite deleted values in the file too."""
        with self.lock:
            self.run("commit")
            self.run("begin")
