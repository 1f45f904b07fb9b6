"""What keeps a decision table from being saved. A save restarts the workers, and must deploy nothing else."""

import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.deploys.comparison import Holdings, compare
from vouchline.processors.deploys.inventory import stored_state
from vouchline.processors.deploys.table_history import digest_of
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.introspection.git import is_installed
from vouchline.processors.learning.registry import question_digest


def needs_of_a_deploy(app: CompiledApp, candidate: CompiledApp, set_parameters: Collection[str]) -> Iterator[str]:
    """What the candidate would do that only a deploy may. `set_parameters` are stored under those names."""
    for change in compare(stored_state(app), stored_state(candidate), Holdings(parameters=set_parameters)):
        if change.is_loss:
            yield f"It would lose {change.name}, which `vouchline run` does only with --accept-loss."
        elif change.fate == "started empty" and not (change.kind == "parameter" and app.plan.parameters):
            yield f"It would start {change.name}, which the app does not keep yet."
    for name in candidate.plan.extractions.keys() - app.plan.extractions.keys():
        yield f"It would read {name}, whose models the app has not loaded."
    for question in candidate.plan.learned:
        present = question_digest(app.plan, app.manifest, app.plan.by_name[question.name])
        if question_digest(candidate.plan, candidate.manifest, question) != present:
            yield f"The model of {question.name} builds on this table, and would have to be fitted again."


class Sources:
    """The Python files in an app's folder that this process has loaded, as they were when this was made."""

    def __init__(self, runtime: AppRuntime) -> None:
        self._runtime = runtime
        source = runtime.compiled.files.source.resolve()
        loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        files = {source, *(Path(file).resolve() for file in loaded if isinstance(file, str))}
        own = (file for file in files if file.is_relative_to(source.parent) and not is_installed(file))
        self._digests = {file: _digest(file) for file in own}

    def changes(self) -> Iterator[str]:
        """Why a worker that starts now might not have this server's code."""
        for file, digest in self._digests.items():
            if _digest(file) != digest:
                yield f"{file.name} has changed since this server started, and workers would load that too."
        files = self._runtime.versions.history.files
        again = self._runtime.with_tables({name: file.content for name, file in files.items()})
        if again.version != self._runtime.compiled.version:
            yield "A value that the app's parts use has changed in this server; start the server again."


def _digest(file: Path) -> str | None:
    with suppress(OSError):
        return digest_of(file.read_bytes())
    return None
