"""`query`, `export` and `report`: the commands that read the store, with no broker.

Each closes the file before it prints, so that a pager does not hold up the sink.
"""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.case_sources import app_unless_store, open_store
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.explain import explain
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks.report.html import page
from vouchline.sinks.report.queries import figures, labels_on
from vouchline.sinks.report.sections import of_case, of_period


def report(arguments: Namespace) -> int:
    if arguments.id and (arguments.since or arguments.until):
        raise VouchlineError("--id shows one decision, so it takes no --since or --until")
    app = app_unless_store(arguments)
    with open_store(arguments, app) as store:
        if arguments.id:
            present = compiled(app).manifest if app else b"{}"
            cases = [
                (explain(trace, arguments.unmasked, present), labels_on(store, trace.case))
                for trace in store.find(arguments.id)
            ]
            found, reports = [plain(story) | {"labels": on} for story, on in cases], [of_case(*case) for case in cases]
        else:
            found = [figures(store, arguments.since, arguments.until)]
            reports = [of_period(found[0])]
    if arguments.html:
        arguments.html.write_text(page(reports), encoding="utf-8")
    if arguments.json:
        for one in found:
            print_json(one)
    elif arguments.html:
        print_lines([str(arguments.html.absolute())])
    else:
        print_lines([line for one in reports for line in ("", *one.lines())][1:])
    return OK
