"""Opening the desks, and listening."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Thread
from typing import Any

import uvicorn

from vouchline import solver
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.runtime import AppRuntime
from vouchline.schemas.errors import VouchlineError
from vouchline.serving.access import REVIEWERS, tokens_from_environment
from vouchline.serving.api import api
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.kafka import KafkaBackend
from vouchline.serving.backend.protocol import Backend
from vouchline.serving.service import Service
from vouchline.sinks.prometheus.exporter import is_loopback
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import names_of

_CONNECTIONS = 1024


def service_of(app: App, reader: Reader | None, unmasked: bool = False) -> Service:
    """Problems go through Kafka if the solver has its topics there."""

    def desk(one: AppRuntime, streamed: bool = True) -> Backend:
        return KafkaBackend(one, reader) if reader and streamed else InProcessBackend(one)

    shared = bool(reader and names_of(compiled(solver.app))["events"] in reader.admin.list_topics(timeout=10).topics)
    own, for_messages = desk(runtime(app)), runtime(app).for_messages
    solving = own if app.model is solver.Problem else desk(runtime(solver.solver()), shared)
    return Service(own, desk(for_messages) if for_messages else None, solving, unmasked)


@contextmanager
def serving(
    app: App, reader: Reader | None, host: str, port: int, unmasked: bool = False
) -> Iterator[tuple[str, Thread]]:
    """Its address, and the thread that it runs in."""
    if not (tokens := tokens_from_environment()) and not is_loopback(host):
        raise VouchlineError(f"{host} is beyond loopback, so callers must sign in; set {REVIEWERS}=NAME=TOKEN,...")
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise VouchlineError(f"cannot listen on {host}:{port} ({error}); name another with --port") from None
    with listening, closing(service_of(app, reader, unmasked)) as service:
        limits: dict[str, Any] = {"limit_concurrency": _CONNECTIONS, "timeout_graceful_shutdown": 3}
        routes = api(service, tokens)
        server = uvicorn.Server(
            uvicorn.Config(routes, log_config=None, access_log=False, server_header=False, ws="none", **limits)
        )
        (thread := Thread(target=server.run, args=([listening],), name="http", daemon=True)).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}", thread
        finally:
            server.should_exit = True
            thread.join(15)
