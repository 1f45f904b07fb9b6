"""Running solvi, in an environment of its own."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from vouchline.streams.local import cache_directory

SOLVI = "solvi==1.3.0"


def solvi(script: str, *arguments: object) -> Any:
    """The JSON that a script in `peers/` prints."""
    home = cache_directory() / "peers" / SOLVI.replace("==", "-")
    if not (home / "ready").exists():
        print(f"Installing {SOLVI}, once", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", "--disable-pip-version-check", SOLVI], check=True)
        (home / "ready").touch()
    command = [home / "bin/python", Path(__file__).with_name("peers") / f"{script}.py", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
