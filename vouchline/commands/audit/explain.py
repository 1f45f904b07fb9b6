"""`explain`: finding a case in the store, on the trace topic, in both together, or in an archive."""

import logging
from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.case_sources import app_unless_store, archived, open_store
from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import App, compiled
from vouchline.processors.audit.explain import explain as explain_trace
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks.render import terminal
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.external_offset_reader import sources_of, starts_of
from vouchline.streams.kafka.topics import names_of

_TURN = 3.0
"""Seconds to wait for a store that Kafka can stand in for."""

log = logging.getLogger("vouchline")


def explain(arguments: Namespace) -> int:
    status, app = OK, app_unless_store(arguments)
    if app is None or arguments.store:
        with open_store(arguments, app) as store:
            traces = store.find(arguments.id)
    else:
        traces = archived(arguments, app) if arguments.archive else _current(arguments, app)
    for number, trace in enumerate(traces):
        try:
            story = (app.explain if app else explain_trace)(trace, unmasked=arguments.unmasked)
        except VouchlineError as error:
            print_json({"case": trace.case, "error": str(error)}) if arguments.json else print_lines([str(error)])
            status = FOUND
            continue
        if arguments.json:
            print_json(plain(story))
        else:
            print_lines([""] if number else [])
            print_lines(terminal.explanation(story))
    return status


def _current(arguments: Namespace, app: App) -> list[Trace]:
    reader = open_reader(arguments)
    casebook, names, known = CaseReader(reader, compiled(app)), names_of(compiled(app)), list[Trace]()
    if compiled(app).files.store.exists():
        from vouchline.sinks.duckdb.database import opened, retry_for

        sources = sources_of(reader, [names["trace"], names["_catalogs"]])
        trace_id = next(id for topic, id, _ in sources if topic == names["trace"])
        try:
            with opened(compiled(app).files.store, app.name, retry_for(_TURN)) as store:
                offsets, known = store.offsets(), store.traces(arguments.id, trace_id)
            casebook = CaseReader(reader, compiled(app), starts_of(sources, offsets))
        except VouchlineError as error:
            log.warning("reading the whole trace topic, because %s", error)
    return casebook.traces(casebook.cases_of(arguments.id, known), known)
