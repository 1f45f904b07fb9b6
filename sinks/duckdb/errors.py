"""Why the DuckDB file could not be used, and what to do about it.

DuckDB raises the same few classes for all trouble with a file, so the cause has to be read from its message.
"""

import errno
import os
from pathlib import Path

import duckdb

from vouchline.schemas.errors import Unavailable, VouchlineError


class StoreLocked(Unavailable):
    """Another process has the file open."""


class StoreUnwritable(Unavailable):
    """A write failed for a reason that may pass, such as a full disk."""


class StoreUnusable(VouchlineError):
    """The file is damaged or out of reach. Trying again is useless until somebody has seen to it."""


_DAMAGE = {
    # what DuckDB says: what is wrong with the file
    "Corrupt database file": "is corrupt",
    "Could not read enough bytes": "is truncated",
    "Failure while replaying WAL": "has a write-ahead log that is damaged or belongs to another file",
}
_OUT_OF_REACH = {
    errno.EACCES: "permission is denied. Give this user access to the file and its folder",
    errno.EPERM: "permission is denied. Give this user access to the file and its folder",
    errno.EROFS: "it is on a read-only file system. Mount that for writing",
    errno.ENOENT: "its folder does not exist. Create the folder",
    errno.ENOTDIR: "a part of its path is not a folder. Correct the path",
    errno.EISDIR: "it is a folder. Name a file in it",
    errno.ENOLCK: "its file system cannot lock files. Put it on a local disk",
}
_NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EFBIG: "a file has reached the largest size allowed",
}


def is_locked(error: duckdb.Error) -> bool:
    """Whether another process holds the lock on the file that was being opened."""
    return "Could not set lock on file" in str(error) and _errno_of(error) != errno.ENOLCK


def damage(error: Exception, path: Path) -> StoreUnusable | None:
    """The error to raise if `error` shows that the store at `path` is damaged, or else None."""
    if isinstance(error, duckdb.ProgrammingError | duckdb.DataError):
        return None  # a fault in the SQL, whose message quotes the user's text
    said = _message(error, path)
    if "not a valid DuckDB database file" in said:
        return StoreUnusable(
            f"{path} is not a DuckDB database. If it is not the file that you meant, name another with --store. "
            f"Otherwise it is damaged. {_how_to_rebuild(path)}"
        )
    if "Trying to read a database file with version number" in said:
        return StoreUnusable(f"{path} was written by a version of DuckDB that this one cannot read; upgrade duckdb")
    for words, problem in _DAMAGE.items():
        if words in said:
            return _damaged(path, problem, error)
    if isinstance(error, duckdb.SerializationException):
        return _damaged(path, "is corrupt", error)
    return None


def explained(error: duckdb.Error | OSError, path: Path, writing: bool) -> VouchlineError:
    """The error to raise for one that came from our own use of the store at `path`. It claims no unknown cause."""
    if damaged := damage(error, path):
        return damaged
    if isinstance(error, duckdb.CatalogException | duckdb.BinderException | duckdb.ConstraintException):
        return _damaged(path, "has tables that were changed from outside", error)
    number = _errno_of(error)
    failed = f"cannot {'write' if writing else 'read'} the store {path} ({_first_line(error)})"
    if number in _OUT_OF_REACH:
        return StoreUnusable(f"{failed}: {_OUT_OF_REACH[number]}, or name another file with --store")
    if number in _NO_ROOM:
        failed += f": {_NO_ROOM[number]}. Make room beside it and in the folder for temporary files"
    return StoreUnwritable(failed) if writing else VouchlineError(failed)


def _damaged(path: Path, problem: str, error: Exception) -> StoreUnusable:
    return StoreUnusable(f"the store {path} {problem} ({_first_line(error)}). {_how_to_rebuild(path)}")


def _how_to_rebuild(path: Path) -> str:
    return (
        f"To rebuild it, delete it and {path.name}.wal if that exists: the sink of `vouchline run` then loads all that "
        "the topics still hold. No erasure reaches a copy that you keep"
    )


def _errno_of(error: Exception) -> int | None:
    """DuckDB gives the system's text for an error, after a colon, and not its number."""
    if isinstance(error, OSError):
        return error.errno
    return next((number for number in (*_NO_ROOM, *_OUT_OF_REACH) if f": {os.strerror(number)}" in str(error)), None)


def _message(error: Exception, path: Path) -> str:
    """The error's message without the file's name, which may hold any words."""
    return str(error).replace(str(path.absolute()), "")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
