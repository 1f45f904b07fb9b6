"""A worker process: one role of one app. It reads its spec from standard input, and stops when that closes."""

import faulthandler
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from confluent_kafka import KafkaException
from pydantic import TypeAdapter

from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.app.side_by_side import load_apart
from vouchline.processors.canaries.pairing import pair
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.versions import Canary
from vouchline.processors.telemetry.spans import NO_EXPORTER, exporter_of
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.sinks.prometheus.recorder import PrometheusMeter
from vouchline.streams.client.deployed import require_safe_deploy
from vouchline.streams.kafka.connection import explained
from vouchline.streams.kafka.emit_topics import prepare_emits
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics, prepare
from vouchline.streams.roles.announcement import Announcement
from vouchline.streams.roles.needed_topics import needed_topics
from vouchline.streams.roles.pipeline import REPAIR, ROLES, PipelineRole
from vouchline.streams.roles.repair import RepairRole, serve_repairs
from vouchline.streams.runtime.loop import TransactionalLoop
from vouchline.streams.runtime.poison_pill import Isolation
from vouchline.streams.runtime.role import Role
from vouchline.streams.runtime.stalls import TableStalls, watch_broker
from vouchline.streams.runtime.subprocess_runner import Outdated, SubprocessRunner, serve
from vouchline.streams.runtime.watchdog import watchdog
from vouchline.streams.runtime.worker_spec import EXIT_FATAL, NOTARY, SINK, WINDOWS, Parent, WorkerSpec
from vouchline.streams.state.kafka_tables import KafkaTables, drop_idle_tables
from vouchline.streams.state.rocksdb import RocksStore

log = logging.getLogger("vouchline")


def main() -> int:
    """Run the worker until it is stopped. Returns its exit status: `EXIT_FATAL` if another start cannot help."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since the handler may interrupt this one while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    spec = TypeAdapter(WorkerSpec).validate_json(sys.stdin.buffer.readline())
    logging.basicConfig(format=f"%(asctime)s {spec.title}: %(message)s", datefmt="%H:%M:%S")
    log.setLevel(spec.log_level)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)  # shows where a part hangs
    try:
        if spec.parent:
            _when_orphaned(lambda: os._exit(0))
            _serve_parent(spec, spec.parent)
        else:
            _when_orphaned(stopping.set)
            _run_role(spec, stopping)
    except KafkaException as error:
        log.error("%s", explained(error))
        return 1
    except (Unavailable, Outdated) as error:
        log.error("%s", error)
        return 1
    except VouchlineError as error:
        log.error("%s", error)
        return EXIT_FATAL
    except Exception:
        log.exception("it failed")
        return 1
    return 0


def _load(spec: WorkerSpec) -> tuple[CompiledApp, Canary | None]:
    """The app, and its canary if it has one and the role runs stages."""
    if not (spec.canary and spec.role in (*ROLES, REPAIR)):
        return compiled(load_app(spec.address)), None
    trial = load_apart(spec.canary.address)  # first, as the two may have modules of one name
    app = compiled(load_app(spec.address))
    if app is trial and spec.canary.address != spec.address:
        raise VouchlineError("the canary and the running version are one App object; give each a checkout of its own")
    return app, pair(app, trial, spec.canary.share, spec.canary.model.read_bytes() if spec.canary.model else None)


def _plans(app: CompiledApp, canary: Canary | None) -> list[Plan]:
    return [app.plan, canary.app.plan] if canary else [app.plan]


def _serve_parent(spec: WorkerSpec, parent: Parent) -> None:
    """Run the app's code for the worker that started this process, until that goes away."""
    (app, canary), reader = _load(spec), Reader(spec.connection)
    with suppress(EOFError, ConnectionError):
        if spec.role == REPAIR:
            serve_repairs(app, parent.topics, reader, spec.stall, parent.descriptor, canary)
        else:
            serve(partial(PipelineRole, app, spec.role, parent.topics, reader, canary=canary), parent.descriptor)


def _run_role(spec: WorkerSpec, stopping: threading.Event) -> None:
    (app, canary), reader = _load(spec), Reader(spec.connection)
    if spec.role in ROLES and Announcement(reader, spec, app, canary).is_unchecked_deploy:
        require_safe_deploy(reader, app, [])
    shared = canary.shared if canary else app
    topics = prepare(reader, shared, optional=needed_topics(shared.plan, [spec.role]))
    for plan in _plans(app, canary) if spec.role in ROLES else ():
        topics = prepare_emits(reader, plan, topics)
    meter = PrometheusMeter(spec.meters, app.name, spec.name)
    watch_broker(reader, meter)
    if spec.role != SINK:  # otherwise a missing permission would show only at the first dead letter, say
        reader.require("Read", topics.names.values())
        reader.require("Write", topics.written)
    if spec.role == SINK:
        from vouchline.worker.sink_role import sink  # each role pays only for its own imports

        sink(app, reader, spec.store, meter, stopping)
    elif spec.role == WINDOWS:
        from vouchline.streams.roles.windows import keep_windows

        keep_windows(app.name, spec, reader, topics, meter, stopping)
    else:
        _run_transactional(spec, app, canary, reader, topics, meter, stopping)


def _run_transactional(
    spec: WorkerSpec,
    app: CompiledApp,
    canary: Canary | None,
    reader: Reader,
    topics: Topics,
    meter: PrometheusMeter,
    stopping: threading.Event,
) -> None:
    """Run one of the exactly-once roles: the stages, repair or the notary."""
    if "dispatch" in ROLES.get(spec.role, ()):
        for plan in _plans(app, canary):
            meter.expect(plan)
        if canary:
            meter.expect_canary(canary.app.plan, canary.mark)
    if spec.role in ROLES:
        meter.watch_retries(*_plans(app, canary))
    tables = _loaded_tables(spec, canary.shared if canary else app, reader, topics, meter, stopping)
    if stopping.is_set():
        return
    role = _transactional_role(spec, app, canary, reader, topics, tables)
    gc.freeze()  # all that is loaded stays, and need not be scanned
    child = SubprocessRunner(partial(spec.start_child, topics), role.version, tables)
    exporter = exporter_of(app.name) if app.pipeline.has_spans and role.runs_user_code else NO_EXPORTER
    with closing(exporter), closing(child), closing(RocksStore(reader, role.changelog, spec.state)) as store:
        isolation = Isolation(role, child, spec.stall)
        TransactionalLoop(reader, topics, spec.identity, role, store, isolation, meter, exporter).run(stopping)


def _loaded_tables(
    spec: WorkerSpec,
    app: CompiledApp,
    reader: Reader,
    topics: Topics,
    meter: PrometheusMeter,
    stopping: threading.Event,
) -> KafkaTables | None:
    """A worker that opens cases loads its tables before it joins the group, so the others go on meanwhile."""
    if "extraction" not in ROLES.get(spec.role, ()):
        return None
    if not (app.plan.tables or app.plan.parameters):
        drop_idle_tables(spec.state, app.name)
        return None

    stalls = TableStalls(meter)

    def on_progress(table: str, unread: int) -> None:
        stalls.note(table, unread)
        meter.set("table_lag", unread, table)
        meter.beat()

    tables = KafkaTables(app, reader, topics, spec.state, partial(watchdog, spec.stall), on_progress)
    while not stopping.is_set():
        try:
            tables.load(stopping)
            break
        except Unavailable as error:
            log.warning("%s; trying again", error)
            stalls.failed(str(error))
            stopping.wait(1)
    stalls.loaded()
    return tables


def _transactional_role(
    spec: WorkerSpec,
    app: CompiledApp,
    canary: Canary | None,
    reader: Reader,
    topics: Topics,
    tables: KafkaTables | None,
) -> Role:
    if spec.role == NOTARY:
        from vouchline.streams.roles.notary import Notary

        return Notary(app.name, topics, reader, spec.key)
    if spec.role == REPAIR:
        return RepairRole(app, topics, partial(spec.start_child, topics), spec.stall, spec.concurrency, canary)
    announcement = Announcement(reader, spec, app, canary).records()
    return PipelineRole(app, spec.role, topics, reader, tables, canary, announcement)


def _when_orphaned(act: Callable[[], object]) -> None:
    """Call `act` when standard input closes, as it does however the process that started this one ends."""

    def watch() -> None:
        os.read(0, 1)
        act()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # a thread that a part left behind must not keep the process
