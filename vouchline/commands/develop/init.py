"""`init`: write a working project from the templates in `starter/`."""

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

_TEMPLATES = {
    "app.txt": "app.py",
    "cases.txt": "app.cases.jsonl",
    "events.txt": "events.csv",
    "readme.txt": "README.md",
    "requirements.txt": "requirements.txt",
    "ignore.txt": ".gitignore",
    "ci.txt": ".github/workflows/ci.yml",
}
"""Each template, with its path in the new project."""


def init(arguments: Namespace) -> int:
    """Write the project, with an app that is named after its folder. If one of its files exists, write nothing."""
    folder: Path = arguments.folder
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-")[:100] or "decisions"
    targets = {template: folder / path for template, path in _TEMPLATES.items()}
    for target in targets.values():
        if lexists(target):
            raise VouchlineError(f"{target} exists, so nothing was written; name a new folder")
    for template, target in targets.items():
        text = (files(__package__) / "starter" / template).read_text(encoding="utf-8")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text.replace("APP_NAME", name).replace("RELEASE", _release()), encoding="utf-8")
    print_lines([*map(str, targets.values()), f"Next: vouchline test {folder / 'app.py'}"])
    return OK


def _release() -> str:
    """The end of a pip requirement that pins the installed Vouchline, by the URL it came from if it has one.

    The name alone could resolve to another project's package on an index.
    """
    installed = distribution("vouchline")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f" @ {origin['url']}" if origin else f"=={installed.version}"
