"""Kafka's jars: fetched once from Maven Central, and checked against our own sums each time."""

import fcntl
import hashlib
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import jgo

from vouchline.schemas.errors import VouchlineError
from vouchline.terminal.progress import is_terminal, progress

_FETCHING = "Fetching Apache Kafka, once"


class Jar(NamedTuple):
    """One line of `jars.sha256`."""

    sha256: str
    coordinates: str
    """Maven's `group:artifact:version`."""

    @property
    def name(self) -> str:
        _group, artifact, version = self.coordinates.split(":")
        return f"{artifact}-{version}.jar"

    def is_at(self, path: Path) -> bool:
        """Whether the file at `path` is this jar, whole."""
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


JARS = [Jar(*line.split()) for line in (files(__package__) / "jars.sha256").read_text().splitlines()]


def class_path(directory: Path, jars: list[Jar] = JARS) -> list[Path]:
    """The paths of the jars in `directory`. Missing or damaged ones are fetched, by one process at a time."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [jar for jar in jars if not jar.is_at(directory / jar.name)]:
            logging.getLogger("jgo").setLevel(logging.ERROR)
            if not is_terminal():  # where no progress is shown, a download must still not be silent
                print(_FETCHING, file=sys.stderr)
            with (
                progress(_FETCHING, "jars", len(missing)) as fetching,
                ThreadPoolExecutor(4) as pool,
            ):
                for _ in pool.map(lambda jar: _fetch(jar, directory), missing):
                    fetching.done += 1
    return [directory / jar.name for jar in jars]


def _fetch(jar: Jar, directory: Path) -> None:
    """Download a jar into `directory`, in up to three tries. Raises VouchlineError if none gives the right bytes."""
    group, name, version = jar.coordinates.split(":")
    problem = ""
    for _ in range(3):
        # jgo writes in place and trusts what it finds, so each try has a directory of its own.
        with TemporaryDirectory(dir=directory) as scratch:
            central = {"central": jgo.MAVEN_CENTRAL_URL}
            maven = jgo.MavenContext(repo_cache=Path(scratch), local_repos=[], remote_repos=central)
            try:
                path = maven.project(group, name).at_version(version).artifact().resolve()
            except Exception as error:  # jgo has no error type of its own
                problem = str(error)
                continue
            if jar.is_at(path):
                path.replace(directory / jar.name)
                return
            problem = "its SHA-256 is not the expected one"
    raise VouchlineError(f"cannot fetch {jar.coordinates} from Maven Central: {problem}")
