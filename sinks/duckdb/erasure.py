"""Erasure in the DuckDB file: from the rows that it has, from rows that come later, and from its free blocks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vouchline.sinks.duckdb.database import WRITE_OPTIONS, Store, quoted, wal_of

_ERASED_COLUMNS = {
    "_values": ("id", "salt", "payloads", "record"),
    "decisions": ("id",),
    "answers": ("id", "value", "reasons"),
    "labels": ("id", "value", "answer", "conflict"),
}
"""By table, the columns that are set to null. The others stay, so that past reports still count the case."""


def erased_in(store: Store) -> set[str]:
    """The ids of all cases and dead letters that the store knows to be erased."""
    return {name for (name,) in store.all("select unnest(cases || letters) from erasures")}


def without_erased(table: str, rows: Iterable[dict[str, Any]], erased: set[str]) -> list[dict[str, Any]]:
    """The rows as they may be loaded. Topics that clear only by retention still have the erased values."""
    nulls = dict.fromkeys(_ERASED_COLUMNS.get(table, ()))
    return [row | nulls if row.get("case_id") in erased else row for row in rows if row.get("letter") not in erased]


def scrub(store: Store) -> bool:
    """Carry out the erasures that are new in the store, and return whether there were any.

    If there were, the file has been replaced by a clean copy, and the caller must close the store.
    """
    if not store.all("from erasures where scrubbed is null"):
        return False
    is_erased = "in (select unnest(cases || letters) from erasures where scrubbed is null)"
    for table, columns in _ERASED_COLUMNS.items():
        nulls = ", ".join(f"{name} = null" for name in columns)
        store.db.execute(f"update {table} set {nulls} where case_id {is_erased}")
    store.db.execute(f"delete from dead_letters where letter {is_erased}; checkpoint vouchline")
    _replace_with_copy(store)
    return True


def _replace_with_copy(store: Store) -> None:
    """DuckDB leaves old bytes in free blocks, so only a copy is clean.

    The copy is locked before the old file is released, so that no other writer gets in between.
    """
    file = store.path.resolve()  # replacing a symbolic link would leave the old bytes in its target
    draft = file.with_name(f"{file.name}.draft")
    _delete(draft)
    try:
        store.db.execute(f"attach {quoted(draft)} as draft (type duckdb, {WRITE_OPTIONS})")
        store.db.execute("copy from database vouchline to draft")
        store.db.execute("update draft.erasures set scrubbed = true; checkpoint draft")
        draft.chmod(file.stat().st_mode)
    except BaseException:
        _delete(draft)  # half a copy takes room, and holds values that a later erasure would not look for
        raise
    draft.replace(file)
    store.db.execute("use draft; detach vouchline")


def _delete(database: Path) -> None:
    database.unlink(missing_ok=True)
    wal_of(database).unlink(missing_ok=True)
