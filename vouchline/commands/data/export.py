"""`export`: write the store's tables as Parquet files."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.case_sources import app_unless_store, open_store
from vouchline.commands.cli.output import print_lines
from vouchline.sinks.render import terminal


def export(arguments: Namespace) -> int:
    with open_store(arguments, app_unless_store(arguments)) as store:
        written = [[str(file), f"{rows:,}"] for file, rows in store.export(arguments.folder)]
    print_lines(terminal.table(["file", ">rows"], written))
    return OK
