"""`fit`: train and calibrate the learned questions."""

import logging
from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.output import print_lines
from vouchline.commands.cli.rows import GoodRows
from vouchline.processors.app.app import App, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.learning.registry import version_of
from vouchline.processors.training import examples
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")


def read_examples(app: App, outcome: str, *files: str | None) -> list[list[examples.Example]]:
    reader = runtime(app).example_reader()
    rows = [GoodRows(file, reader.columns, reader.read, app, deciding=True) if file else None for file in files]
    found = [list(some or ()) for some in rows]
    if refused := sum(some.refused for some in rows if some):
        raise VouchlineError(f"nothing was {outcome}, as {refused} of the rows could not be read")
    return found


def fit(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    given, held, holdout = read_examples(app, "fitted", arguments.file, arguments.calibration, arguments.holdout)
    log.info("fitting on %s examples", f"{len(given) + len(held):,}")
    fitted = runtime(app).fit(given, held, holdout, arguments.seed)
    print_lines(fitted.lines)
    if fitted.refused and not arguments.force and (arguments.output or fitted.home).resolve() == fitted.home.resolve():
        print_lines([f"{fitted.home} stays as it was; --force replaces it all the same"])
        return FOUND
    path = fitted.save(arguments.output, force=arguments.force)
    print_lines([f"The model {version_of(path.read_bytes())[:12]} is in {path}"])
    return OK if fitted.promised and not fitted.refused else FOUND
