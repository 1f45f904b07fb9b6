"""`ask`: decide a file of events, with no broker."""

from argparse import Namespace

from vouchline.commands import BAD_INPUT, OK
from vouchline.commands.cli.output import print_json
from vouchline.commands.cli.rows import GoodRows
from vouchline.processors.app.loading import load_app


def ask(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    good = GoodRows(arguments.file, app.model, app.decide, app, deciding=True)
    for decision in good:
        print_json(decision.to_dict())
    return BAD_INPUT if good.refused else OK
