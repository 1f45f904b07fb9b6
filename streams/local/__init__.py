"""Apache Kafka on this machine, with no Docker and no installed Java."""

import os
from pathlib import Path


def cache_directory() -> Path:
    """Where things are kept that can be fetched or rebuilt."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vouchline"
