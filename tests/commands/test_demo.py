"""The demo, as someone who has installed the package elsewhere runs it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install(what, directory):
    """An environment with its own vouchline. It borrows the dependencies, but not the editable install's hook."""
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    (packages,) = directory.glob("lib/*/site-packages")
    run(sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", "--no-deps", "--quiet", what)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def listing(packages):
    return {path.relative_to(packages) for path in packages.glob("vouchline/**/*") if "__pycache__" not in path.parts}


def test_the_demo_runs_from_a_wheel_and_a_git_url_installs_the_same(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Add all"]):
        run(*git, *arguments, cwd=source)
    from_git = install(f"git+{source.as_uri()}", tmp_path / "git")
    run(sys.executable, "-m", "build", source)  # the wheel is built from the sdist
    from_wheel = install(next(source.glob("dist/*.whl")), tmp_path / "wheel")
    assert listing(from_git) == listing(from_wheel)
    assert {path.name for path in from_wheel.iterdir() if path.is_dir() and "." not in path.name} == {"vouchline"}

    (scratch := tmp_path / "scratch").mkdir()
    story = run(tmp_path / "wheel/bin/vouchline", "demo", cwd=scratch, env=os.environ | {"TMPDIR": str(scratch)})
    for line in (str(from_wheel), "kill -9", "3,000 decided, 0 lost, 0 doubled", "3,000 of 3,000", "in_time is stored"):
        assert line in story
    assert 'team: "insurance" (ok, by s1)' in story
    assert "700 of 700" in story
    (report,) = scratch.iterdir()
    assert f"with plots: {report}" in story
    for words in ("inputs of team", "max_error 5%", '<path class="drift"', '<path class="line bound"'):
        assert words in report.read_text()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            assert not process.cwd().startswith(str(scratch))
