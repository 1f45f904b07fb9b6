"""`explain`: finding a case in the store, on the trace topic, or in the one and the rest of the other."""

import logging
from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import open_app, print_json, print_lines
from vouchline.processors import explanation
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks import terminal
from vouchline.streams.archive import Archive
from vouchline.streams.feed import sources_of, starts_of
from vouchline.streams.topics import names_of

_TURN = 3.0
"""Seconds to wait for a store that Kafka can stand in for."""

log = logging.getLogger("vouchline")


def explain(arguments: Namespace) -> int:
    status, alone = OK, arguments.store or arguments.app.endswith(".duckdb")
    for number, trace in enumerate(_stored(arguments) if alone else _current(arguments)):
        try:
            story = explanation.explain(trace)
        except VouchlineError as error:
            print_json({"case": trace.case, "error": str(error)}) if arguments.json else print_lines([str(error)])
            status = FOUND
            continue
        if arguments.json:
            print_json(plain(story))
        else:
            print_lines([""] * bool(number) + list(terminal.explanation(story)))
    return status


def _stored(arguments: Namespace) -> list[Trace]:
    from vouchline.commands.reporting import open_store

    with open_store(arguments) as store:
        return store.find(arguments.id)


def _current(arguments: Namespace) -> list[Trace]:
    app, reader = open_app(arguments)
    archive, names, known = Archive(reader, app), names_of(app), list[Trace]()
    if app._store.exists():
        from vouchline.sinks.store import opened, patience

        sources = sources_of(reader, [names["trace"], names["_catalogs"]])
        trace_id = next(id for topic, id, _ in sources if topic == names["trace"])
        try:
            with opened(app._store, app.name, patience(_TURN)) as store:
                offsets, known = store.offsets(), store.traces(arguments.id, trace_id)
            archive = Archive(reader, app, starts_of(sources, offsets))
        except VouchlineError as error:
            log.warning("reading the whole trace topic, because %s", error)
    return archive.traces(archive.cases_of(arguments.id, known), known)
