"""What a worker does when a file that a part declares is replaced under it, or a decision table is saved."""

from collections.abc import Iterable

from vouchline.processors.catalog.declared_files import FileChanged
from vouchline.processors.deploys.table_history import TableHistory
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.streams.runtime.subprocess_runner import Outdated


def restart_if_files_changed(apps: Iterable[CompiledApp]) -> None:
    """Raise Outdated, which ends the worker, so that the next one decides under the version that the new file makes.

    While the file is missing or still being written, FileChanged is raised instead, and the worker waits.
    """
    try:
        for app in apps:
            app.pipeline.require_same_files()
    except FileChanged as change:
        if change.is_settled:
            raise Outdated(str(change)) from None
        raise


def restart_if_table_saved(history: TableHistory) -> None:
    """Raise Outdated if the console has saved a table over this worker's. Any other edit waits for a deploy."""
    if saved := history.successor():
        raise Outdated(f"{saved.by} has saved the decision table of {saved.question}, so the app must be loaded again")
