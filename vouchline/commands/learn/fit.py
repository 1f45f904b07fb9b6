"""`fit`: train and calibrate an app's learned questions on files of labelled examples."""

import logging
from argparse import Namespace
from collections import deque
from collections.abc import Sequence

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.local_tables import local_tables
from vouchline.commands.cli.output import print_lines
from vouchline.commands.cli.rows import ValidRows, file_options
from vouchline.operations.rulings import read_rulings
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.learning.registry import version_of
from vouchline.processors.training.capacity import read_capacity
from vouchline.processors.training.example_sets import ExampleSets, RowFiles, example_sets
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.files import FileOptions
from vouchline.terminal.progress import progress

log = logging.getLogger("vouchline")


def fit(arguments: Namespace) -> int:
    """Fit a model and save it. It exits with 1 if a promise is not certified or a promotion check fails.

    A model that fails a promotion check replaces the app's own model file only with --force.
    """
    if arguments.capacity is not None:
        read_capacity(arguments.capacity)  # a mistake shows before the files are read
    app = load_app(arguments.app)
    if not (arguments.file or arguments.rulings):
        raise VouchlineError("give a FILE of examples, or --rulings, or both")
    files = arguments.warm_up, arguments.file, arguments.calibration, arguments.holdout
    with local_tables(app, arguments, warn=False):
        examples = read_examples(app, files, file_options(arguments), action="fitted")
    if arguments.rulings:
        with progress("Reading the rulings"):
            examples = examples._replace(rulings=read_rulings(compiled(app), open_reader(arguments)))
    log.info("fitting on %s examples", f"{len(examples.training) + len(examples.calibration):,}")
    with progress("Fitting"):
        fitted = runtime(app).fit(examples, arguments.seed, arguments.capacity)
    print_lines(fitted.lines)
    replaces_model_in_use = (arguments.output or fitted.home).resolve() == fitted.home.resolve()
    if fitted.refused and replaces_model_in_use and not arguments.force:
        print_lines([f"{fitted.home} stays as it was; --force replaces it all the same"])
        return FOUND
    path = fitted.save(arguments.output, force=arguments.force)
    print_lines([f"The model {version_of(path.read_bytes())[:12]} is in {path}"])
    return OK if fitted.promised and not fitted.refused else FOUND


def read_examples(app: App, files: Sequence[str | None], options: FileOptions, action: str) -> ExampleSets:
    """The examples in the files, which are named in the order of `RowFiles`. None stands for an empty one.

    Every bad row of every file is logged. Then it raises, saying that nothing was `action`, such as "fitted".
    """
    reader = runtime(app).example_reader()
    parsed = RowFiles(deque(), deque(), deque(), deque())
    refused = 0
    for file, destination in zip(files, parsed, strict=True):
        if file:
            rows = ValidRows(file, reader.columns, reader.parse, app, options, skip_deletions=True)
            destination.extend(rows)
            refused += rows.refused
    if refused:
        raise VouchlineError(f"nothing was {action}, as {refused} of the rows could not be read")
    with progress("Counting", "rows", sum(map(len, parsed))) as shown:
        return example_sets(compiled(app), reader, parsed, shown.advance)
