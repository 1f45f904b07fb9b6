"""`init`: writing a working project from the files beside this module."""

import json
import re
from argparse import Namespace
from importlib.metadata import distribution
from importlib.resources import files
from os.path import lexists
from pathlib import Path

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.schemas.errors import VouchlineError

_STARTER = {
    "app.txt": "app.py",
    "cases.txt": "app.cases.jsonl",
    "events.txt": "events.csv",
    "readme.txt": "README.md",
    "requirements.txt": "requirements.txt",
    "ignore.txt": ".gitignore",
    "ci.txt": ".github/workflows/ci.yml",
}


def init(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-")[:100] or "decisions"
    if taken := [path for path in _STARTER.values() if lexists(folder / path)]:
        raise VouchlineError(f"{folder / taken[0]} exists, so nothing was written; name a new folder")
    for source, path in _STARTER.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        text = (files(__package__) / "starter" / source).read_text(encoding="utf-8")
        (folder / path).write_text(text.replace("APP_NAME", name).replace("RELEASE", _release()), encoding="utf-8")
    print_lines([*(str(folder / path) for path in _STARTER.values()), f"Next: vouchline test {folder / 'app.py'}"])
    return OK


def _release() -> str:
    """This very package, and not whichever has its name on an index."""
    ours = distribution("vouchline")
    origin = json.loads(ours.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f" @ {origin['url']}" if origin else f"=={ours.version}"
