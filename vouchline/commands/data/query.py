"""`query`: run SQL on the store, read-only."""

import json
from argparse import Namespace
from typing import Any

from vouchline.commands import OK
from vouchline.commands.cli.case_sources import app_unless_store, open_store
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.sinks.render import terminal


def query(arguments: Namespace) -> int:
    """Print the rows as a table, or as JSON Lines."""
    with open_store(arguments, app_unless_store(arguments)) as store:
        rows = store.query(arguments.sql)
    if arguments.json:
        for row in rows:
            print_json(row)
    elif rows:
        header = [_heading(name, value) for name, value in rows[0].items()]
        print_lines(terminal.table(header, [[_cell(value) for value in row.values()] for row in rows]))
    return OK


def _heading(name: str, first_value: Any) -> str:
    """A column of numbers is aligned to the right, which a table does for a heading that starts with `>`."""
    return f">{name}" if isinstance(first_value, int | float) else name


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
