"""Erasure in the DuckDB file: of its rows, of rows that come later, and of its bytes."""

from collections.abc import Iterable
from typing import Any

from vouchline.sinks.duckdb.database import WRITING, Store, quoted

_EMPTIED = {
    "_values": ("id", "salt", "payloads", "record"),
    "decisions": ("id",),
    "answers": ("id", "value", "reasons"),
    "labels": ("id", "value", "answer", "conflict"),
}
"""The rest stays, so that past reports still count the case."""


def erased_in(store: Store) -> set[str]:
    """Cases and letters."""
    return {name for (name,) in store.all("select unnest(cases || letters) from erasures")}


def spared(table: str, rows: Iterable[dict[str, Any]], erased: set[str]) -> list[dict[str, Any]]:
    """Rows as they may be loaded. Topics that clear only by retention still have what was erased."""
    empty = dict.fromkeys(_EMPTIED.get(table, ()))
    return [row | empty if row.get("case_id") in erased else row for row in rows if row.get("letter") not in erased]


def scrub(store: Store) -> bool:
    """Whether there was a new erasure. After one, the store must be closed: its file is another."""
    if not store.all("from erasures where scrubbed is null"):
        return False
    draft = store.path.with_name(f"{store.path.name}.draft")
    for left in (draft, draft.with_name(f"{draft.name}.wal")):
        left.unlink(missing_ok=True)
    named = "in (select unnest(cases || letters) from erasures where scrubbed is null)"
    for table, columns in _EMPTIED.items():
        store.db.execute(f"update {table} set {', '.join(f'{name} = null' for name in columns)} where case_id {named}")
    store.db.execute(f"delete from dead_letters where letter {named}; checkpoint vouchline")
    # DuckDB leaves old bytes in free blocks. The new file is held until the old is let go, so no writer gets between.
    store.db.execute(f"attach {quoted(draft)} as draft (type duckdb, {WRITING}); copy from database vouchline to draft")
    store.db.execute("update draft.erasures set scrubbed = true; checkpoint draft")
    draft.chmod(store.path.stat().st_mode)
    draft.replace(store.path)
    store.db.execute("use draft; detach vouchline")
    return True
