"""`check` and `test`: trying an app before it runs."""

import logging
from argparse import Namespace
from collections import Counter

from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.cli.case_sources import stored_cases
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.commands.cli.rows import GoodRows
from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.app.regression_cases import Regression
from vouchline.processors.audit.verify import verify
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.terminal import counted

log = logging.getLogger("vouchline")


def test(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    if arguments.record is not None:
        return _record(app, arguments)
    named = arguments.files or [
        str(path)
        for path in sorted(compiled(app).files.source.parent.glob(f"{compiled(app).files.source.stem}.cases.*"))
    ]
    if not named:
        raise VouchlineError(f"name a file of cases, or write {compiled(app).files.source.with_suffix('.cases.jsonl')}")
    counts = Counter[str]()
    for file in named:
        regression = Regression(app)
        rows = GoodRows(file, regression.columns, regression.run, app)
        for name, failures in rows:
            counts["failed" if failures else "passed"] += 1
            print_lines(f"FAILED {file}, line {rows.line}{name and f' ({name})'}: {failure}" for failure in failures)
        counts += Counter(unreadable=rows.refused)
    if not counts:
        raise VouchlineError(f"there is no case in {named[0]}")
    print_lines([", ".join(f"{count:,} {what}" for what, count in counts.items())])
    return BAD_INPUT if counts["unreadable"] else FOUND if counts["failed"] else OK


def _record(app: App, arguments: Namespace) -> int:
    """Where no event is named, it takes a few cases of each path through the checks."""
    regression, paths, wanted, unmaskable = Regression(app), Counter[bytes](), set(arguments.record), 0
    for stored in stored_cases(arguments, app):
        if verify(stored.trace, []).ok:
            case, path = regression.of_stored(stored.trace)
            named = set(arguments.record) & {case.name, stored.trace.case}
            if case.expect and (named if arguments.record else paths[path] < arguments.per_path):
                if arguments.unmasked or regression.mask(case):
                    print_json(case.model_dump(exclude_defaults=True))
                    paths[path] += 1
                else:
                    unmaskable += 1
                wanted -= named
    log.info("%s, on %s", counted(paths.total(), "case"), counted(len(paths), "path"))
    if unmaskable:
        log.warning(
            "left out %s whose answers rest on sensitive values; --unmasked writes them", counted(unmaskable, "case")
        )
    if wanted:
        raise VouchlineError(f"no stored case {min(wanted)} has an answer that a rule or a check gave")
    return OK
