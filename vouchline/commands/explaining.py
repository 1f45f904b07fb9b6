"""`explain`: finding a case in the store, on the trace topic, in both together, or in an archive."""

import logging
from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.cases import app_unless_store, archived, open_store
from vouchline.commands.opening import open_reader, print_json, print_lines
from vouchline.processors import explanation
from vouchline.processors.app import App
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks import terminal
from vouchline.streams.casebook import Casebook
from vouchline.streams.feed import sources_of, starts_of
from vouchline.streams.topics import names_of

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
            story = (app.explain if app else explanation.explain)(trace, unmasked=arguments.unmasked)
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
    casebook, names, known = Casebook(reader, app), names_of(app), list[Trace]()
    if app._store.exists():
        from vouchline.sinks.store import opened, patience

        sources = sources_of(reader, [names["trace"], names["_catalogs"]])
        trace_id = next(id for topic, id, _ in sources if topic == names["trace"])
        try:
            with opened(app._store, app.name, patience(_TURN)) as store:
                offsets, known = store.offsets(), store.traces(arguments.id, trace_id)
            casebook = Casebook(reader, app, starts_of(sources, offsets))
        except VouchlineError as error:
            log.warning("reading the whole trace topic, because %s", error)
    return casebook.traces(casebook.cases_of(arguments.id, known), known)
