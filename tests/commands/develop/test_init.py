import re
from pathlib import Path

import yaml

from tests.deployment import here


def test_init_writes_a_project_whose_ci_passes(tmp_path, monkeypatch):
    assert here("init", tmp_path / "My Shop").returncode == 0
    monkeypatch.chdir(tmp_path / "My Shop")
    steps = yaml.safe_load(Path(".github/workflows/ci.yml").read_text())["jobs"]["cases"]["steps"]
    checked, tested = (here(*step["run"].split()[1:]) for step in steps if step.get("run", "").startswith("vouchline"))
    assert (checked.returncode, tested.returncode, tested.stdout) == (0, 0, "5 passed\n")
    assert re.search(r"my-shop, catalog \w+: 0 warnings, 0 notes", checked.stdout)
    asked = here("ask", "app.py", "events.csv").json()
    assert [one["answers"]["outcome"]["value"] for one in asked] == ["refund", "inspect", "decline", None]


def test_init_writes_nothing_where_one_of_its_files_exists(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    done = here("init", tmp_path)
    assert (done.returncode, "README.md exists" in done.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("README.md", "mine")]
