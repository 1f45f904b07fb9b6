"""Running clingo in a child that has a limit on CPU and memory, no secret in its environment, and can open no file.

Grounding cannot be interrupted, and some programs kill the process that reads them.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from vouchline.schemas.values import dump, parse

MAX_BYTES = 500_000
"""Of a program with its data."""

_COMMAND = [sys.executable, "-P", "-m", "vouchline.processors.solving.clingo_process"]
_KEPT = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME")


def run(job: Mapping[str, Any]) -> dict[str, Any]:
    seconds, given = job["seconds"], dump(job)
    if len(given) > MAX_BYTES and "stored" not in job:
        return {"failure": ["over limit", f"it has {len(given):,} bytes with its data; the limit is {MAX_BYTES:,}"]}
    env = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
        "PYTHONUTF8": "1",
        "MALLOC_ARENA_MAX": "1",
    }
    try:
        done = subprocess.run(_COMMAND, input=given, capture_output=True, env=env, timeout=patience(seconds))
    except subprocess.TimeoutExpired:
        done = subprocess.CompletedProcess(_COMMAND, -signal.SIGXCPU)
    if done.returncode in (-signal.SIGXCPU, -signal.SIGKILL):
        return {"failure": ["over limit", f"grounding did not end in {seconds:g} s"]}
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else done.stderr.decode(errors="replace")
        return {"failure": ["over limit", f"it ended the solver: {(cause or '').strip().rpartition(chr(10))[2][:200]}"]}
    outcome: dict[str, Any] = parse(done.stdout)
    return outcome


def patience(seconds: float) -> float:
    """By the wall clock, on a machine that is busy."""
    return 3 * seconds + 10
