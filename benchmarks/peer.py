"""Running a peer, in an environment of its own."""

import json
import subprocess
import sys
from pathlib import Path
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


def printed(peer: str, script: str, *arguments: object) -> Any:
    """The JSON that a script prints."""
    return json.loads(subprocess.run(command(peer, script, *arguments), check=True, stdout=subprocess.PIPE).stdout)


def solvi(script: str, *arguments: object) -> Any:
    return printed(SOLVI, script, *arguments)
