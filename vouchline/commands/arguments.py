"""The commands and their arguments. Each is the function of its name, in the module given here."""

from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vouchline.commands.kinds import MOMENT, address, allowance, moment, positive, whole

ROLES = ("pipeline", "extraction", "decision", "check", "dispatch", "repair", "windows", "sink", "notary")
TOPICS = (
    "decisions",
    "reviews",
    "dead",
    "events",
    "labels",
    "trace",
    "drift",
    "calibration",
    "checkpoints",
    "erasures",
    "knowledge",
    "runs",
    "windows",
    "joined",
    "skips",
)
METRICS_PORT = 9464
_FILE = "JSON Lines, JSON or CSV; - is standard input"
_STORE = "the DuckDB file; default: NAME.duckdb beside the app"


_STATE = "of local state; default: ~/.cache/vouchline/state"
_KEY = "the notary's private key; default: NAME.key beside the app"
_HOLDOUT = "examples on which it must do no worse than the model in use"
_UNMASKED = "show sensitive values"


class _Parser(ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A server's command is all that follows `--`. As a positional, argparse would drop a `--` of its own."""
        if self.get_default("server") is None or "--" not in args:
            return super().parse_known_args(args, namespace)
        parsed, unknown = super().parse_known_args(args[: (at := args.index("--"))], namespace)
        parsed.server = args[at + 1 :]
        return parsed, unknown


class _Commands:
    def __init__(self, root: ArgumentParser, called: str = "command") -> None:
        self._commands = root.add_subparsers(dest=called, required=True, metavar=called.upper())

    def __call__(self, name: str, module: str, does: str, app: bool = True, kafka: bool = True) -> ArgumentParser:
        added = self._commands.add_parser(name, help=does, description=does)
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


def parser() -> ArgumentParser:
    root = _Parser(prog="vouchline", description="Decisions on Kafka that can be checked.")
    root.add_argument("--version", action="version", version=f"vouchline {version('vouchline')}")
    command = _Commands(root)
    for add in (
        _authoring,
        _running,
        _serving,
        _fitting,
        _models,
        _solving,
        _streaming,
        _auditing,
        _proving,
        _erasing,
        _knowing,
        _proxying,
        _reporting,
    ):
        add(command)
    return root


def _flag(command: ArgumentParser, name: str, does: str) -> None:
    command.add_argument(name, action="store_true", help=does)


def _archives(command: ArgumentParser, does: str) -> None:
    command.add_argument("--archive", type=Path, action="append", default=[], metavar="FOLDER", help=does)


def _over_all_cases(command: ArgumentParser) -> ArgumentParser:
    _archives(command, "read the cases that have moved there too")
    _flag(command, "--offline", "read the archives alone, with no broker")
    return command


def _authoring(command: _Commands) -> None:
    init = command("init", "authoring", "write a working project, with cases and CI", app=False, kafka=False)
    init.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="FOLDER", help="default: this one")
    check = command("check", "authoring", "lint a catalog, and draw its graph", kafka=False)
    check.add_argument("--graph", type=Path, metavar="FILE", help="also draw it as .svg, or as .mmd for Mermaid")
    _flag(check, "--strict", "fail on a note too")
    _flag(check, "--json", "print JSON")
    test = command("test", "authoring", "run regression cases with no broker, or make them of stored decisions")
    test.add_argument("files", nargs="*", metavar="FILE", help="default: FILE.cases.* beside the app")
    test.add_argument("--record", nargs="*", metavar="ID", help="print stored decisions as cases: these, or a sample")
    test.add_argument(
        "--per-path", type=positive, default=1, metavar="N", help="for each way through the checks; default: 1"
    )
    _flag(_over_all_cases(test), "--unmasked", "record sensitive values")


def _running(command: _Commands) -> None:
    demo = command("demo", "demo", "show the whole story on a local broker, then exit", app=False, kafka=False)
    _flag(demo, "--serve", "instead, keep a stream flowing behind the console, until Ctrl-C")
    demo.add_argument("--port", type=whole, default=8000, metavar="N", help="of the console; default: 8000")

    broker = command("broker", "running", "run a single-node Kafka on loopback", app=False, kafka=False)
    broker.add_argument("--port", type=positive, default=9092, metavar="N", help="default: 9092")
    broker.add_argument("--dir", type=Path, metavar="D", help="keep its data here; by default it is deleted on exit")

    run = command("run", "running", "create missing topics, then run and supervise the workers")
    run.add_argument("--only", choices=ROLES, action="append", metavar="ROLE", help=f"one of {', '.join(ROLES)}")
    run.add_argument("--skip", choices=ROLES, action="append", default=[], metavar="ROLE", help="leave out a role")
    run.add_argument("--store", type=Path, metavar="FILE", help=_STORE)
    run.add_argument("--metrics", type=address, metavar="[HOST:]PORT", help=f"default: 127.0.0.1:{METRICS_PORT}")
    run.add_argument("--workers", type=positive, default=1, metavar="N", help="processes per role; default: 1")
    run.add_argument("--split", action="store_true", help="give each stage a role of its own")
    run.add_argument("--partitions", type=positive, metavar="N", help="for a new app, and for good; default: 4")
    run.add_argument("--state-dir", type=Path, metavar="D", help=f"the folder {_STATE}")
    run.add_argument("--key", type=Path, metavar="FILE", help=f"{_KEY}. VOUCHLINE_NOTARY_KEY may hold its text")
    run.add_argument(
        "--stall", type=positive, default=30, metavar="S", help="seconds that count as a hang; default: 30"
    )
    run.add_argument(
        "--concurrency", type=positive, default=8, metavar="N", help="slow cases at once, per worker; default: 8"
    )


def _serving(command: _Commands) -> None:
    serve = command("serve", "serving", "serve HTTP, MCP and the console for reviewers")
    serve.add_argument("--port", type=whole, default=8000, metavar="N", help="default: 8000")
    serve.add_argument(
        "--host", default="127.0.0.1", help="beyond loopback it needs VOUCHLINE_REVIEWERS; default: 127.0.0.1"
    )
    _flag(
        serve, "--no-broker", "decide in this process; so it does too if no broker is named, and none is at the default"
    )
    _flag(serve, "--unmasked", f"{_UNMASKED} to reviewers")


def _fitting(command: _Commands) -> None:
    fit = command("fit", "fitting", "train and calibrate the learned questions on labelled examples", kafka=False)
    fit.add_argument("file", metavar="FILE", help=f"event fields and a column per question, as {_FILE}")
    fit.add_argument("--calibration", metavar="FILE", help="examples to calibrate on; default: some of the others")
    fit.add_argument("--seed", type=int, default=0, metavar="N", help="of the split; default: 0")
    fit.add_argument("--output", type=Path, metavar="FILE", help="default: where the app looks for its model")
    publish = command("publish", "fitting", "have all workers take up a fitted model")
    publish.add_argument("file", type=Path, nargs="?", metavar="FILE", help="default: the app's model file")
    for promoting in (fit, publish):
        promoting.add_argument("--holdout", metavar="FILE", help=_HOLDOUT)
        _flag(promoting, "--force", "promote it though it fails a gate")
    command("rollback", "fitting", "have all workers go back to the model before")


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is no number between 0 and 1")


def _models(command: _Commands) -> None:
    models = command("models", "models", "list, pull, check, export and tune ONNX models", app=False, kafka=False)
    action = partial(_Commands(models, "action"), module="models", app=False, kafka=False)
    listing = action("list", does="show the default models and an app's, and whether each is on disk")
    _flag(listing, "--json", "print JSON Lines")
    pull = action("pull", does="fetch an app's models, or else the defaults")
    pull.add_argument("--into", type=Path, metavar="FOLDER", help="also copy them there, for VOUCHLINE_MODEL_DIR")
    check = action("check", does="load and run an app's models, or else the defaults; it fetches none")
    for finding in (listing, pull, check):
        finding.add_argument("app", nargs="?", metavar="APP", help="file.py:app or module:app")
    for finding in (pull, check):
        finding.add_argument("--model", action="append", default=[], metavar="SOURCE", help="a hub name or a folder")
    export = action("export", does="turn a safetensors checkpoint into ONNX; needs vouchline[train]")
    export.add_argument("source", metavar="SOURCE", help="a hub name or a folder")
    export.add_argument("--kind", choices=("span", "cross-encoder", "encoder"), help="default: as its config.json says")
    tune = action("tune", does="fine-tune a span model for an app, and export it; needs vouchline[train]", app=True)
    tune.add_argument("file", metavar="FILE", help=f"event fields and a column per span, as {_FILE}")
    tune.add_argument("--base", default="answerdotai/ModernBERT-base", metavar="SOURCE", help="default: %(default)s")
    tune.add_argument(
        "--lora", type=positive, nargs="?", const=16, metavar="RANK", help="train only an adapter; default rank: 16"
    )
    tune.add_argument("--epochs", type=positive, default=3, metavar="N", help="default: 3")
    tune.add_argument("--rate", type=_rate, metavar="R", help="of learning; default: 5e-5, or 5e-4 with --lora")
    tune.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    for writing in (export, tune):
        writing.add_argument("folder", type=Path, metavar="FOLDER", help="a new or empty one, for the model")


def _solving(command: _Commands) -> None:
    solve = command("solve", "solving", "solve a problem in words, or a clingo program", app=False, kafka=False)
    solve.add_argument("text", nargs="?", metavar="TEXT", help="the problem; - is standard input")
    solve.add_argument("--program", type=Path, metavar="FILE", help="in place of a text; it needs no model")
    solve.add_argument("--answer", action="append", default=[], metavar="TEXT", help="to a question that it asked")
    solve.add_argument("--unique", action="store_true", help="expect exactly one solution")
    solve.add_argument("--model", metavar="NAME", help="or VOUCHLINE_MODEL; its server is OPENAI_BASE_URL")
    solve.add_argument("--decides", metavar="NAME/ARITY", help="a program's decision predicate; default: assign/2")
    solve.add_argument("--seconds", type=positive, metavar="S", help="for each program; default: 10")
    solve.add_argument("--rounds", type=positive, metavar="N", help="programs that the model may write; default: 4")
    solve.add_argument("--feedback", choices=("typed", "generic"), help="what it is told of a failure; default: typed")
    solve.add_argument("--json", action="store_true", help="print JSON")
    solve.add_argument("--html", type=Path, metavar="FILE", help="also draw it on a page")
    solve.add_argument("--bootstrap", metavar="HOST:PORT", help="ask the workers of vouchline.solver:app there")
    solve.add_argument("--kafka-config", metavar="FILE", help="client properties, one name=value a line")


def _streaming(command: _Commands) -> None:
    send = command("send", "sending", "produce the events in a file")
    send.add_argument("file", metavar="FILE", help=_FILE)
    send.add_argument("--topic", choices=("events", "labels"), default="events", help="default: events")

    ask = command("ask", "sending", "decide a file in order, with no broker", kafka=False)
    ask.add_argument("file", metavar="FILE", help=_FILE)

    tail = command("tail", "listing", "print a topic from its start as JSON Lines, and follow it")
    tail.add_argument("--topic", default="decisions", help=f"one of {', '.join(TOPICS)}; default: decisions")
    tail.add_argument("--count", type=positive, metavar="N", help="stop after N records")
    tail.add_argument("--no-follow", action="store_true", help="stop at the topic's present end")

    command("dead", "listing", "print the dead letters that have not been re-driven, as JSON Lines")
    redrive = command("redrive", "listing", "send dead letters through the app again")
    redrive.add_argument("letters", nargs="*", metavar="LETTER", help="default: all")


def _auditing(command: _Commands) -> None:
    explain = command("explain", "explaining", "show what a stored decision rests on")
    explain.add_argument("id", metavar="ID", help="an event's id, or a case")
    verify = command("verify", "auditing", "check every case against its hashes, its decisions and the notary")
    verify.epilog = "In place of APP, a receipt.json or exported checkpoints.jsonl is checked with --key alone."
    replay = command("replay", "auditing", "verify, and run every stored decision again with this code")
    for audit in map(_over_all_cases, (verify, replay)):
        audit.add_argument("--checkpoint", type=Path, metavar="FILE", help="checkpoints that were kept outside Kafka")
        audit.add_argument("--key", action="append", default=[], metavar="FILE", help="a public key; default: NAME.pub")
    diff = _over_all_cases(command("diff", "diffing", "show which stored decisions this code or a model would flip"))
    diff.add_argument("--since", type=moment, metavar="T", help=f"only cases from T on: {MOMENT}")
    shadow = command("shadow", "diffing", "do as diff on the live stream, and publish nothing")
    shadow.add_argument("--count", type=positive, metavar="N", help="stop after N cases")
    for trying in (diff, shadow):
        trying.add_argument("--model", type=Path, metavar="FILE", help="a fitted model; default: the app's")
        trying.add_argument("--allow", type=allowance, default="0", metavar="N|P%", help="flips that still exit with 0")
    for audit in (explain, verify, replay, diff, shadow):
        _flag(audit, "--json", "print JSON Lines")
    _flag(explain, "--unmasked", _UNMASKED)
    _archives(explain, "read it from there, with no broker")
    explain.add_argument("--store", type=Path, metavar="FILE", help="read this DuckDB file alone, with no broker")


def _proving(command: _Commands) -> None:
    keygen = command("keygen", "proving", "make the notary's key, or replace it", kafka=False)
    keygen.add_argument("--key", type=Path, metavar="FILE", help=_KEY)
    _flag(keygen, "--rotate", "have the present key vouch for a new one, which takes its place")
    checkpoint = command("checkpoint", "proving", "print the latest signed checkpoints, to be kept outside Kafka")
    checkpoint.add_argument("--since", type=Path, metavar="FILE", help="with proofs that they continue these")
    receipt = command("receipt", "proving", "print one decision with the proof that the notary signed it")
    receipt.add_argument("id", metavar="ID", help="an event's id, or a case")
    receipt.add_argument("--checkpoint", type=Path, metavar="FILE", help="prove it under these; default: the latest")
    _archives(receipt, "where the case has moved")


def _erasing(command: _Commands) -> None:
    erase = command("erase", "erasing", "remove the values of cases, or of a person, from every place that keeps them")
    erase.add_argument("--case", action="append", default=[], metavar="ID", help="an event's id, or a case")
    erase.add_argument("--subject", action="append", default=[], metavar="VALUE", help="of the app's subject= field")
    _flag(erase, "--finish", "erase nothing new, and complete the earlier erasures")
    erase.add_argument("--reference", metavar="TEXT", help="such as a ticket; it is kept, so name no person")
    erase.add_argument(
        "--wait", type=whole, default=120, metavar="S", help="for compaction; 0 leaves it to its deadline"
    )
    erase.add_argument("--store", type=Path, metavar="FILE", help=_STORE)
    erase.add_argument("--state-dir", type=Path, metavar="D", help=f"the folder {_STATE}")
    _archives(erase, "erase there too")
    _flag(erase, "--json", "print the record as JSON")
    archive = command("archive", "erasing", "move old cases from the trace topic to Parquet files")
    archive.add_argument("folder", type=Path, metavar="FOLDER")
    archive.add_argument("--before", type=moment, required=True, metavar="T", help=f"last touched before T: {MOMENT}")


def _knowing(command: _Commands) -> None:
    know = command("know", "knowing", "list what an app knows, with its sources")
    _flag(know, "--contradictions", "list only facts that contradict one another, and exit with 1 if there are any")
    tell = command("tell", "knowing", "add facts, goals or gates to an app's knowledge")
    tell.add_argument("file", metavar="FILE", help=f"name, about, value, source, by and kind, as {_FILE}")
    retract = command(
        "retract", "knowing", "take back items and what was derived from them, and list the decisions that read them"
    )
    retract.add_argument("ids", nargs="+", metavar="ITEM", help="an id, as `know` lists it")
    for listing in (know, retract):
        _flag(listing, "--json", "print JSON Lines")


def _proxying(command: _Commands) -> None:
    proxy = command("proxy", "proxying", "put a guard in front of an MCP server", app=False, kafka=False)
    proxy.usage = "%(prog)s (APP | --list) [options] (--url URL | -- COMMAND ...)"
    proxy.set_defaults(server=[])
    proxy.add_argument("app", nargs="?", metavar="APP", help="file.py:app or module:app")
    proxy.add_argument("--url", metavar="URL", help="of a streamable-HTTP server; VOUCHLINE_MCP_TOKEN is its token")
    _flag(proxy, "--list", "print the server's tool schemas, for the guard's tools(), and exit")
    _flag(proxy, "--declared-only", "hide and deny the tools that the guard does not declare")
    proxy.add_argument("--timeout", type=positive, default=300, metavar="S", help="for the server; default: 300")
    host = proxy.add_argument_group("for a call whose _meta does not say")
    host.add_argument("--conversation", type=Path, metavar="FILE", help="JSON or JSON Lines, read at each call")
    host.add_argument("--session", default="", metavar="ID")
    host.add_argument("--user", default="", metavar="NAME")
    host.add_argument("--role", action="append", default=[], metavar="ROLE", help="may be repeated")
    rule = command("rule", "proxying", "list the calls that a proxy holds for a person, or rule on one", kafka=False)
    rule.add_argument("id", nargs="?", metavar="ID", help="as it is listed")
    rule.add_argument(
        "ruling", nargs="?", choices=("allow", "deny", "done", "failed"), help="the last two settle an unknown outcome"
    )
    rule.add_argument("--by", metavar="NAME", help="who rules")
    for guarding in (proxy, rule):
        guarding.add_argument("--journal", type=Path, metavar="FILE", help="default: NAME.journal beside the app")
        guarding.add_argument("--bootstrap", metavar="HOST:PORT", help="use the workers there; by default, no broker")
        guarding.add_argument("--kafka-config", metavar="FILE", help="client properties, one name=value a line")
        guarding.add_argument("--registry", metavar="URL", help="a Confluent schema registry")


def _reporting(command: _Commands) -> None:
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
    report.add_argument("--since", type=moment, metavar="T", help=f"decided at T or later: {MOMENT}")
    report.add_argument("--until", type=moment, metavar="T", help="decided before T")
    report.add_argument("--id", metavar="ID", help="one decision: an event's id, or a case")
    report.add_argument("--html", type=Path, metavar="FILE", help="write it as one page, with plots")
    report.add_argument("--json", action="store_true", help="print JSON")
    _flag(report, "--unmasked", _UNMASKED)
