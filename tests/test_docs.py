"""The samples in the docs run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deployment import VOUCHLINE, Run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=200, **options).stdout


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in (
                "catalog",
                "documents",
                "agent",
                "guard",
                "knowledge",
                "learning",
                "deciders",
                "constraints",
                "solving",
            )
        ),
    ],
)
def test_a_pages_python_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join([*blocks(ROOT / page, "python"), "print(app.version)"]))
    assert len(run(sys.executable, "page.py", cwd=tmp_path).split()[-1]) == 64


def test_the_first_app_can_be_followed_step_by_step(broker, tmp_path):
    page = ROOT / "docs/first-app.md"
    (app, *uses), (_starting, *steps) = blocks(page, "python"), blocks(page, "sh")
    (tmp_path / "returns.py").write_text(app)
    (tmp_path / "returns.csv").write_text(*blocks(page, "csv"))
    (tmp_path / "use.py").write_text("\n".join(["from returns import app", *uses]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    there = {"cwd": tmp_path, "env": os.environ | {"VOUCHLINE_BOOTSTRAP": broker.bootstrap, "PATH": path}}
    flags = ["--bootstrap", broker.bootstrap, "--state-dir", tmp_path / "state"]
    workers = Run([*VOUCHLINE, "run", f"{tmp_path}/returns.py:app", *flags], tmp_path / "log")
    try:
        workers.await_log("ready")
        assert "replayed 3 cases: 3 ok" in run("sh", "-ec", "".join(steps), **there)
        run(sys.executable, "use.py", **there)
    finally:
        workers.kill()
    (tmp_path / "returns.py").write_text(app.replace("<= 30", "<= 70"))
    changed = run("sh", "-c", "! vouchline replay returns.py:app", **there)
    assert "code changed: in_time; outcome was 'decline' and would be 'refund'" in changed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
