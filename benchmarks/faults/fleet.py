"""The app's roles, under four `vouchline run` as if on four machines."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

import psutil

from benchmarks.faults.waiting import until

_MACHINES = {"a": ("pipeline", "repair"), "b": ("pipeline", "repair"), "c": ("windows", "notary"), "d": ("sink",)}


class Fleet:
    def __init__(self, directory: Path, bootstrap: str, llm: str) -> None:
        self._directory, self._runs, self._started = directory, dict[str, subprocess.Popen](), []
        self._environment = os.environ | {"VOUCHLINE_BOOTSTRAP": bootstrap, "SCRIPTED_LLM": llm}
        self.store = directory / "desk.duckdb"
        self.catalogs: dict[str, str] = {}
        """The address of each version of the app. The last is the newest."""

    def start(self, examples: Iterable[dict[str, Any]]) -> None:
        address = self._write_catalog()
        for command, *more in (["keygen"], ["fit", "-"]):
            done = self.vouchline(command, address, *more, stdin="\n".join(map(json.dumps, examples)))
            assert done.returncode == 0, done.stdout + done.stderr
        with ThreadPoolExecutor(len(_MACHINES)) as pool:
            self._runs |= zip(_MACHINES, pool.map(lambda machine: self._run(machine, address), _MACHINES), strict=True)

    def deploy(self) -> None:
        """Machine by machine, the new version starts and then the old one stops."""
        address = self._write_catalog()
        for machine, old in self._runs.items():
            self._runs[machine] = self._run(machine, address)
            old.terminate()
            assert old.wait() == 0, f"the run on machine {machine} had failed"

    def worker(self, role: str, chance: Random) -> psutil.Process:
        machine = chance.choice([machine for machine, roles in _MACHINES.items() if role in roles])

        def find() -> psutil.Process | None:
            for child in psutil.Process(self._runs[machine].pid).children():
                with suppress(psutil.NoSuchProcess):
                    if child.cmdline()[-1:] == [f"{role}-0"]:
                        return child
            return None

        return until(find, f"a {role} worker on machine {machine}")

    def stop(self, but_the_sink: bool = False) -> None:
        runs = [run for run in self._started if not (but_the_sink and "--only=sink" in run.args)]
        for run in runs:
            run.terminate()
        for run in runs:
            run.wait()

    def vouchline(self, *arguments: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(_command(*arguments), input=stdin, capture_output=True, text=True, env=self._environment)

    def _write_catalog(self) -> str:
        file, source = self._directory / f"desk{len(self.catalogs)}.py", Path(__file__).with_name("app.py").read_text()
        file.write_text(source.replace("LIMIT = 900", f"LIMIT = {900 - 50 * len(self.catalogs)}"))
        return f"{file}:app"

    def _run(self, machine: str, address: str) -> subprocess.Popen:
        roles, log = _MACHINES[machine], self._directory / f"{machine}-{time.strftime('%H%M%S')}.log"
        command = _command("run", address, "--metrics=0", "--state-dir", self._directory / machine)
        command += [f"--only={role}" for role in roles]
        with log.open("wb") as out:
            self._started.append(run := subprocess.Popen(command, stdout=out, stderr=out, env=self._environment))
        until(lambda: all(f"{role}-0: ready" in log.read_text() for role in roles), f"the start in {log}")
        self.catalogs[re.search(r"catalog (\w+)", log.read_text())[1]] = address
        return run


def _command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "vouchline", *map(str, arguments)]
