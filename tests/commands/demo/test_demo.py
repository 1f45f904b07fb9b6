"""The demo, as someone who has installed the package elsewhere runs it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def pip_install(what, target, *flags, **options):
    quickly = "--quiet", "--no-deps", "--no-compile", "--disable-pip-version-check"
    run(sys.executable, "-m", "pip", "install", *quickly, *flags, "--target", target, what, **options)
    return target


def environment(directory):
    """Where its packages go. It borrows the dependencies, but not the editable install's hook."""
    venv.create(directory, symlinks=True)
    (packages,) = directory.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def listing(packages):
    return {path.relative_to(packages) for path in packages.glob("vouchline/**/*") if "__pycache__" not in path.parts}


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    return source


@pytest.fixture
def building(tmp_path):
    """Variables under which all builds share one backend, where each would install its own."""
    (backend,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    return os.environ | {"PYTHONPATH": str(pip_install(backend, tmp_path / "backend"))}


@pytest.fixture
def from_wheel(source, building, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", source, env=building)  # the wheel is built from the sdist
    return pip_install(next(source.glob("dist/*.whl")), environment(tmp_path / "wheel"))


def test_a_wheel_and_a_git_url_install_the_same(source, building, from_wheel, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Add all"]):
        run(*git, *arguments, cwd=source)
    from_git = pip_install(f"git+{source.as_uri()}", tmp_path / "git", "--no-build-isolation", env=building)
    assert listing(from_git) == listing(from_wheel)
    assert {path.name for path in from_wheel.iterdir() if "." not in path.name} == {"vouchline", "bin"}


@pytest.mark.soak
def test_the_demo_runs_from_a_wheel(from_wheel, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = tmp_path / "wheel/bin/python", from_wheel / "bin/vouchline", "demo"
    story = run(*command, cwd=scratch, env=os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": ""})
    for line in (str(from_wheel), "kill -9", "2,000 decided, 0 lost, 0 doubled", "2,000 of 2,000", "in_time is stored"):
        assert line in story
    assert 'team: "insurance" (ok, by s1)' in story
    assert "500 of 500" in story
    (report,) = scratch.iterdir()
    assert f"with plots: {report}" in story
    for words in ("inputs of team", "max_error 5%", '<path class="drift"', '<path class="line bound"'):
        assert words in report.read_text()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            assert not process.cwd().startswith(str(scratch))
