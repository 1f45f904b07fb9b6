"""`export`: write the store's tables as Parquet files."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.case_sources import app_unless_store, open_store
from vouchline.commands.cli.output import print_lines
from vouchline.sinks.render import terminal
from vouchline.terminal.progress import progress


def export(arguments: Namespace) -> int:
    """Write one file for each table, and print each file with its number of rows."""
    app = app_unless_store(arguments)
    with progress("Exporting", "tables") as shown, open_store(arguments, app) as store:
        written = [[str(file), f"{rows:,}"] for file, rows in shown.track(store.export(arguments.folder))]
    print_lines(terminal.table(["file", ">rows"], written))
    return OK
