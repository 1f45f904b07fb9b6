"""The commands and their arguments. Each is the function of its name, in the module given here."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

ROLES = ("pipeline", "extraction", "decision", "check", "dispatch", "repair", "windows", "sink")
TOPICS = (
    "decisions",
    "reviews",
    "dead",
    "events",
    "labels",
    "trace",
    "drift",
    "calibration",
    "windows",
    "joined",
    "skips",
)
METRICS_PORT = 9464
_FILE = "JSON Lines, JSON or CSV; - is standard input"
_STORE = "the DuckDB file; default: NAME.duckdb beside the app"
_MOMENT = "an ISO 8601 date or time, in UTC unless it has a zone, or a span ago, such as 30m, 12h or 7d"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parser() -> ArgumentParser:
    root = ArgumentParser(prog="vouchline", description="Decisions on Kafka that can be checked.")
    root.add_argument("--version", action="version", version=f"vouchline {version('vouchline')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, does: str, app: bool = True, kafka: bool = True) -> ArgumentParser:
        added = commands.add_parser(name, help=does, description=does)
        added.set_defaults(module=module)
        added.add_argument("--verbose", action="store_true", help="show the traceback of an error")
        if app:
            added.add_argument("app", metavar="APP", help="file.py:app or module:app")
        if kafka:
            group = added.add_argument_group("Kafka")
            group.add_argument("--bootstrap", metavar="HOST:PORT", help="or VOUCHLINE_BOOTSTRAP; else 127.0.0.1:9092")
            group.add_argument("--kafka-config", metavar="FILE", help="client properties, one name=value a line")
            group.add_argument("--registry", metavar="URL", help="or VOUCHLINE_REGISTRY: a Confluent schema registry")
        return added

    command("demo", "demo", "show the whole story on a local broker, then exit", app=False, kafka=False)

    broker = command("broker", "running", "run a single-node Kafka on loopback", app=False, kafka=False)
    broker.add_argument("--port", type=_positive, default=9092, metavar="N", help="default: 9092")
    broker.add_argument("--dir", type=Path, metavar="D", help="keep its data here; by default it is deleted on exit")

    run = command("run", "running", "create missing topics, then run and supervise the workers")
    run.add_argument("--only", choices=ROLES, action="append", metavar="ROLE", help=f"one of {', '.join(ROLES)}")
    run.add_argument("--skip", choices=ROLES, action="append", default=[], metavar="ROLE", help="leave out a role")
    run.add_argument("--store", type=Path, metavar="FILE", help=_STORE)
    run.add_argument("--metrics", type=_address, metavar="[HOST:]PORT", help=f"default: 127.0.0.1:{METRICS_PORT}")
    run.add_argument("--workers", type=_positive, default=1, metavar="N", help="processes per role; default: 1")
    run.add_argument("--split", action="store_true", help="give each stage a role of its own")
    run.add_argument("--partitions", type=_positive, metavar="N", help="for a new app, and for good; default: 4")
    run.add_argument("--state-dir", type=Path, metavar="D", help="for local state; default: ~/.cache/vouchline/state")
    run.add_argument(
        "--stall", type=_positive, default=30, metavar="S", help="seconds that count as a hang; default: 30"
    )
    run.add_argument(
        "--concurrency", type=_positive, default=8, metavar="N", help="slow cases at once, per worker; default: 8"
    )

    fit = command("fit", "fitting", "train and calibrate the learned questions on labelled examples", kafka=False)
    fit.add_argument("file", metavar="FILE", help=f"event fields and a column per question, as {_FILE}")
    fit.add_argument("--calibration", metavar="FILE", help="examples to calibrate on; default: some of the others")
    fit.add_argument("--seed", type=int, default=0, metavar="N", help="of the split; default: 0")
    fit.add_argument("--output", type=Path, metavar="FILE", help="default: where the app looks for its model")
    publish = command("publish", "fitting", "have all workers take up a fitted model")
    publish.add_argument("file", type=Path, nargs="?", metavar="FILE", help="default: the app's model file")

    solve = command("solve", "solving", "solve a problem in words, or a clingo program", app=False, kafka=False)
    solve.add_argument("text", nargs="?", metavar="TEXT", help="the problem; - is standard input")
    solve.add_argument("--program", type=Path, metavar="FILE", help="in place of a text; it needs no model")
    solve.add_argument("--answer", action="append", default=[], metavar="TEXT", help="to a question that it asked")
    solve.add_argument("--unique", action="store_true", help="expect exactly one solution")
    solve.add_argument("--model", metavar="NAME", help="or VOUCHLINE_MODEL; its server is OPENAI_BASE_URL")
    solve.add_argument("--decides", metavar="NAME/ARITY", help="a program's decision predicate; default: assign/2")
    solve.add_argument("--seconds", type=_positive, metavar="S", help="for each program; default: 10")
    solve.add_argument("--rounds", type=_positive, metavar="N", help="programs that the model may write; default: 4")
    solve.add_argument("--feedback", choices=("typed", "generic"), help="what it is told of a failure; default: typed")
    solve.add_argument("--json", action="store_true", help="print JSON")
    solve.add_argument("--html", type=Path, metavar="FILE", help="also draw it on a page")
    solve.add_argument("--bootstrap", metavar="HOST:PORT", help="ask the workers of vouchline.solver:app there")
    solve.add_argument("--kafka-config", metavar="FILE", help="client properties, one name=value a line")

    send = command("send", "sending", "produce the events in a file")
    send.add_argument("file", metavar="FILE", help=_FILE)
    send.add_argument("--topic", choices=("events", "labels"), default="events", help="default: events")

    ask = command("ask", "sending", "decide a file in order, with no broker", kafka=False)
    ask.add_argument("file", metavar="FILE", help=_FILE)

    tail = command("tail", "listing", "print a topic from its start as JSON Lines, and follow it")
    tail.add_argument("--topic", default="decisions", help=f"one of {', '.join(TOPICS)}; default: decisions")
    tail.add_argument("--count", type=_positive, metavar="N", help="stop after N records")
    tail.add_argument("--no-follow", action="store_true", help="stop at the topic's present end")

    command("dead", "listing", "print the dead letters that have not been re-driven, as JSON Lines")
    redrive = command("redrive", "listing", "send dead letters through the app again")
    redrive.add_argument("letters", nargs="*", metavar="LETTER", help="default: all")

    explain = command("explain", "explaining", "show what a stored decision rests on")
    explain.add_argument("id", metavar="ID", help="an event's id, or a case")
    verify = command("verify", "auditing", "check every hash chain against its published decisions")
    replay = command("replay", "auditing", "verify, and run every stored decision again with this code")
    for audit in (explain, verify, replay):
        audit.add_argument("--json", action="store_true", help="print JSON Lines")
    explain.add_argument("--store", type=Path, metavar="FILE", help="read this DuckDB file alone, with no broker")

    def on_store(name: str, does: str) -> ArgumentParser:
        added = command(name, "reporting", does, app=False, kafka=False)
        added.add_argument("app", metavar="APP", help="file.py:app, module:app, or the store's FILE.duckdb")
        added.add_argument("--store", type=Path, metavar="FILE", help=_STORE)
        return added

    query = on_store("query", "run SQL on the store, read-only")
    query.add_argument("sql", metavar="SQL")
    query.add_argument("--json", action="store_true", help="print JSON Lines")
    export = on_store("export", "write the store's tables as Parquet files")
    export.add_argument("folder", type=Path, metavar="FOLDER")
    report = on_store("report", "sum up a period, or show one decision, from the store")
    report.add_argument("--since", type=_moment, metavar="T", help=f"decided at T or later: {_MOMENT}")
    report.add_argument("--until", type=_moment, metavar="T", help="decided before T")
    report.add_argument("--id", metavar="ID", help="one decision: an event's id, or a case")
    report.add_argument("--html", type=Path, metavar="FILE", help="write it as one page, with plots")
    report.add_argument("--json", action="store_true", help="print JSON")
    return root


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise ArgumentTypeError(f"{text!r} is neither PORT nor HOST:PORT")
    return host or "127.0.0.1", int(port)


def _moment(text: str) -> datetime:
    """In UTC, with no zone, as the store has its times."""
    try:
        if text[:-1].isdecimal() and text[-1] in _UNITS:
            moment = datetime.now(UTC) - timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
        else:
            moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not {_MOMENT}") from None


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)
