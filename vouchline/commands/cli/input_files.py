"""Read the text files that a command is given."""

import sys
from io import BytesIO, TextIOWrapper
from pathlib import Path

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.framing import MAX_BYTES


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise VouchlineError(f"{path} is not UTF-8; save it so") from None


def read_field(path: Path | None) -> str:
    """Read a text that becomes a field of an event, and so must fit in one. With no path, read standard input."""
    source = path or "standard input"
    with path.open("rb") if path else sys.stdin.buffer as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise VouchlineError(f"{source} is over the limit of {MAX_BYTES:,} bytes")
    try:
        return TextIOWrapper(BytesIO(raw), "utf-8-sig").read()  # unlike `decode`, it translates line endings
    except UnicodeError:
        raise VouchlineError(f"{source} is not UTF-8; save it so") from None
