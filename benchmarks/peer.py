"""Running a peer, in an environment of its own."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

from vouchline.streams.local import cache_directory

SOLVI, ZEN, QUIX = "solvi==1.3.0", "zen-engine==2.1.3", "quixstreams==3.28.1"


def command(peer: str, script: str, *arguments: object) -> list[str]:
    """What runs a script in `peers/`. The peer is installed on first use."""
    home = cache_directory() / "peers" / peer.replace("==", "-")
    if not (home / "ready").exists():
        print(f"Installing {peer}, once", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", "--disable-pip-version-check", peer], check=True)
        (home / "ready").touch()
    return list(map(str, [home / "bin/python", Path(__file__).with_name("peers") / f"{script}.py", *arguments]))


@contextmanager
def rounds(peer: str, script: str, *arguments: object) -> Iterator[Callable[[], Any]]:
    """A script that measures once for each line that it reads, and prints a line of JSON."""
    with subprocess.Popen(command(peer, script, *arguments), stdin=PIPE, stdout=PIPE, text=True) as process:

        def measure() -> Any:
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield measure


def solvi(script: str, *arguments: object) -> Any:
    with rounds(SOLVI, script, *arguments) as measure:
        return measure()
