"""Every command with its arguments. `--help` waits for all that this imports."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from vouchline.commands.cli.argument_types import MOMENT, address, allowance, moment, rate, whole
from vouchline.commands.cli.builder import APP, Command

ROLES = ("pipeline", "extraction", "decision", "check", "dispatch", "repair", "windows", "sink", "notary")
TOPICS = (
    *("decisions", "reviews", "dead", "events", "labels", "trace", "drift", "calibration", "checkpoints"),
    *("erasures", "knowledge", "runs", "windows", "joined", "skips"),
)
METRICS_PORT = 9464

_FILE = "JSON Lines, JSON or CSV; - is standard input"
_ID = "an event's id, or a case"
_KEY = "the notary's private key; default: NAME.key beside the app"
_SOURCE = "a hub name or a folder"
_UNMASKED = "show sensitive values"

_Add = Callable[..., Command]


def parser() -> Command:
    root = Command(prog="vouchline", description="Decisions on Kafka that can be checked.")
    root.add_argument("--version", action="version", version=f"vouchline {version('vouchline')}")
    command = root.commands("command")
    for declare in (_authoring, _running, _fitting, _models, _solving, _streaming):
        declare(command)
    for declare in (_auditing, _proving, _erasing, _knowing, _proxying, _reporting):
        declare(command)
    return root


def _authoring(command: _Add) -> None:
    init = command("init", "develop.init", "write a working project, with cases and CI", app=False, kafka=False)
    init.path("folder", called="FOLDER", nargs="?", default=Path())
    check = command("check", "develop.check", "lint a catalog, and draw its graph", kafka=False)
    check.path("--graph", "also draw it as .svg, or as .mmd for Mermaid")
    check.flag("--strict", "fail on a note too").json("JSON")
    test = command("test", "develop.test", "run regression cases with no broker, or make them of stored decisions")
    test.option("files", "FILE", "default: FILE.cases.* beside the app", nargs="*")
    test.option("--record", "ID", "print stored decisions as cases: these, or a sample", nargs="*")
    test.number("--per-path", "for each way through the checks", 1)
    test.all_cases().flag("--unmasked", "record sensitive values")


def _running(command: _Add) -> None:
    demo = command("demo", "demo.demo", "show the whole story on a local broker, then exit", app=False, kafka=False)
    demo.flag("--serve", "instead, keep a stream flowing behind the console, until Ctrl-C")
    demo.number("--port", "of the console", 8000, type=whole)

    broker = command("broker", "operate.broker", "run a single-node Kafka on loopback", app=False, kafka=False)
    broker.number("--port", default=9092).path("--dir", "keep its data here; by default it is deleted on exit", "D")

    topics = command("topics", "operate.topics", "list the topics for an administrator to create", kafka=False)
    topics.number("--partitions", "for good; default: 4")
    topics.repeated(
        "--without", "WHAT", "leave out the topics of split, notary or windows", choices=("split", "notary", "windows")
    )

    run = command("run", "operate.run", "create missing topics, then run and supervise the workers")
    run.repeated("--only", "ROLE", f"one of {', '.join(ROLES)}", choices=ROLES)
    run.repeated("--skip", "ROLE", "leave out a role", choices=ROLES)
    run.number("--workers", "processes per role", 1)
    run.flag("--split", "give each stage a role of its own")
    run.number("--partitions", "for a new app, and for good; default: 4")
    run.number("--stall", "seconds that count as a hang", 30, "S")
    run.number("--concurrency", "slow cases at once, per worker", 8)
    run.option("--metrics", "[HOST:]PORT", f"default: 127.0.0.1:{METRICS_PORT}", type=address)
    run.store().state().path("--key", f"{_KEY}. VOUCHLINE_NOTARY_KEY may hold its text")

    serve = command("serve", "operate.serve", "serve HTTP, MCP and the console for reviewers")
    serve.number("--port", default=8000, type=whole)
    serve.option("--host", "HOST", "beyond loopback it needs VOUCHLINE_REVIEWERS", default="127.0.0.1")
    serve.flag("--no-broker", "decide in this process, as it does if no broker is named and none is at the default")
    serve.flag("--unmasked", f"{_UNMASKED} to reviewers")


def _fitting(command: _Add) -> None:
    fit = command("fit", "learn.fit", "train and calibrate the learned questions on labelled examples", kafka=False)
    fit.option("file", "FILE", f"event fields and a column per question, as {_FILE}")
    fit.option("--calibration", "FILE", "examples to calibrate on; default: some of the others")
    fit.number("--seed", "of the split", 0, type=int)
    fit.path("--output", "default: where the app looks for its model")
    publish = command("publish", "learn.publish", "have all workers take up a fitted model")
    publish.path("file", "default: the app's model file", nargs="?")
    for promoting in (fit, publish):
        promoting.option("--holdout", "FILE", "examples on which it must do no worse than the model in use")
        promoting.flag("--force", "promote it though it fails a gate")
    command("rollback", "learn.publish", "have all workers go back to the model before")


def _models(command: _Add) -> None:
    models = command("models", "models", "list, pull, check, export and tune ONNX models", app=False, kafka=False)
    add = models.commands("action")

    def finding(name: str, where: str, does: str) -> Command:
        return add(name, where, does, app=False, kafka=False).option("app", "APP", APP, nargs="?")

    finding(
        "list", "models.list_models:show", "show the default models and an app's, and whether each is on disk"
    ).json()
    pull = finding("pull", "models.pull", "fetch an app's models, or else the defaults")
    pull.repeated("--model", "SOURCE", _SOURCE).path("--into", "also copy them, for VOUCHLINE_MODEL_DIR", "FOLDER")
    check = finding("check", "models.check", "load and run an app's models, or else the defaults; it fetches none")
    check.repeated("--model", "SOURCE", _SOURCE)

    extra = "needs vouchline[train]"
    export = add("export", "models.export", f"turn a safetensors checkpoint into ONNX; {extra}", app=False, kafka=False)
    export.option("source", "SOURCE", _SOURCE)
    export.add_argument("--kind", choices=("span", "cross-encoder", "encoder"), help="default: as its config.json says")
    tune = add("tune", "models.tune", f"fine-tune a span model for an app, and export it; {extra}", kafka=False)
    tune.option("file", "FILE", f"event fields and a column per span, as {_FILE}")
    tune.option("--base", "SOURCE", default="answerdotai/ModernBERT-base")
    tune.number("--lora", "train only an adapter; default rank: 16", called="RANK", nargs="?", const=16)
    tune.option("--rate", "R", "of learning; default: 5e-5, or 5e-4 with --lora", type=rate)
    tune.number("--epochs", default=3).number("--seed", default=0, type=int)
    for writing in (export, tune):
        writing.path("folder", "a new or empty one, for the model", "FOLDER")


def _solving(command: _Add) -> None:
    solve = command("solve", "develop.solve", "solve a problem in words, or a clingo program", app=False, kafka=False)
    solve.option("text", "TEXT", "the problem; - is standard input", nargs="?")
    solve.path("--program", "in place of a text; it needs no model")
    solve.repeated("--answer", "TEXT", "to a question that it asked")
    solve.flag("--unique", "expect exactly one solution")
    solve.option("--model", "NAME", "or VOUCHLINE_MODEL; its server is OPENAI_BASE_URL")
    solve.option("--decides", "NAME/ARITY", "a program's decision predicate; default: assign/2")
    solve.number("--seconds", "for each program; default: 10", called="S")
    solve.number("--rounds", "programs that the model may write; default: 4")
    solve.add_argument("--feedback", choices=("typed", "generic"), help="what it is told of a failure; default: typed")
    solve.json("JSON").path("--html", "also draw it on a page")
    solve.kafka("ask the workers of vouchline.solver:app there")


def _streaming(command: _Add) -> None:
    send = command("send", "stream.send", "produce the events in a file").option("file", "FILE", _FILE)
    send.add_argument("--topic", choices=("events", "labels"), default="events", help="default: events")
    command("ask", "develop.ask", "decide a file in order, with no broker", kafka=False).option("file", "FILE", _FILE)
    tail = command("tail", "stream.tail", "print a topic from its start as JSON Lines, and follow it")
    tail.option("--topic", "TOPIC", f"one of {', '.join(TOPICS)}", default="decisions")
    tail.number("--count", "stop after N records").flag("--no-follow", "stop at the topic's present end")
    command("dead", "stream.dead_letters", "print the dead letters that have not been re-driven, as JSON Lines")
    redrive = command("redrive", "stream.dead_letters", "send dead letters through the app again")
    redrive.option("letters", "LETTER", "default: all", nargs="*")


def _auditing(command: _Add) -> None:
    explain = command("explain", "audit.explain", "show what a stored decision rests on").option("id", "ID", _ID)
    explain.json().flag("--unmasked", _UNMASKED).archives("read it from there, with no broker")
    explain.path("--store", "read this DuckDB file alone, with no broker")

    verify = command("verify", "audit.verify", "check every case against its hashes, its decisions and the notary")
    verify.epilog = "In place of APP, a receipt.json or exported checkpoints.jsonl is checked with --key alone."
    replay = command("replay", "audit.verify", "verify, and run every stored decision again with this code")
    for audit in (verify, replay):
        audit.all_cases().path("--checkpoint", "checkpoints that were kept outside Kafka")
        audit.repeated("--key", "FILE", "a public key; default: NAME.pub").json()

    diff = command("diff", "audit.diff", "show which stored decisions this code or a model would flip").all_cases()
    diff.option("--since", "T", f"only cases from T on: {MOMENT}", type=moment)
    shadow = command("shadow", "audit.diff", "do as diff on the live stream, and publish nothing")
    shadow.number("--count", "stop after N cases")
    for trying in (diff, shadow):
        trying.path("--model", "a fitted model; default: the app's").json()
        trying.option("--allow", "N|P%", "flips that still exit with 0", type=allowance, default="0")


def _proving(command: _Add) -> None:
    keygen = command("keygen", "audit.notary", "make the notary's key, or replace it", kafka=False).path("--key", _KEY)
    keygen.flag("--rotate", "have the present key vouch for a new one, which takes its place")
    checkpoint = command("checkpoint", "audit.notary", "print the latest signed checkpoints, to be kept outside Kafka")
    checkpoint.path("--since", "with proofs that they continue these")
    receipt = command("receipt", "audit.notary", "print one decision with the proof that the notary signed it")
    receipt.option("id", "ID", _ID).path("--checkpoint", "prove it under these; default: the latest")
    receipt.archives("where the case has moved")


def _erasing(command: _Add) -> None:
    erase = command(
        "erase", "data.erase", "remove the values of cases, or of a person, from every place that keeps them"
    )
    erase.repeated("--case", "ID", _ID).repeated("--subject", "VALUE", "of the app's subject= field")
    erase.flag("--finish", "erase nothing new, and complete the earlier erasures")
    erase.option("--reference", "TEXT", "such as a ticket; it is kept, so name no person")
    erase.number("--wait", "for compaction; 0 leaves it to its deadline", 120, "S", type=whole)
    erase.store().state().archives("erase there too").json("the record as JSON")
    archive = command("archive", "data.archive", "move old cases from the trace topic to Parquet files")
    archive.path("folder", called="FOLDER")
    archive.option("--before", "T", f"last touched before T: {MOMENT}", type=moment, required=True)


def _knowing(command: _Add) -> None:
    know = command("know", "knowledge.know", "list what an app knows, with its sources").json()
    know.flag("--contradictions", "list only facts that contradict one another, and exit with 1 if there are any")
    tell = command("tell", "knowledge.tell", "add facts, goals or gates to an app's knowledge")
    tell.option("file", "FILE", f"name, about, value, source, by and kind, as {_FILE}")
    does = "take back items and what was derived from them, and list the decisions that read them"
    command("retract", "knowledge.retract", does).option("ids", "ITEM", "an id, as `know` lists it", nargs="+").json()


def _proxying(command: _Add) -> None:
    proxy = command("proxy", "guard.proxy", "put a guard in front of an MCP server", app=False, kafka=False)
    proxy.usage = "%(prog)s (APP | --list) [options] (--url URL | -- COMMAND ...)"
    proxy.option("app", "APP", APP, nargs="?").set_defaults(server=[])
    proxy.option("--url", "URL", "of a streamable-HTTP server; VOUCHLINE_MCP_TOKEN is its token")
    proxy.flag("--list", "print the server's tool schemas, for the guard's tools(), and exit")
    proxy.flag("--declared-only", "hide and deny the tools that the guard does not declare")
    proxy.number("--timeout", "for the server", 300, "S")
    host = proxy.add_argument_group("for a call whose _meta does not say")
    host.add_argument("--conversation", type=Path, metavar="FILE", help="JSON or JSON Lines, read at each call")
    host.add_argument("--session", default="", metavar="ID")
    host.add_argument("--user", default="", metavar="NAME")
    host.add_argument("--role", action="append", default=[], metavar="ROLE", help="may be repeated")
    rule = command("rule", "guard.rule", "list the calls that a proxy holds for a person, or rule on one", kafka=False)
    rule.option("id", "ID", "as it is listed", nargs="?").option("--by", "NAME", "who rules")
    rulings = "allow", "deny", "done", "failed"
    rule.add_argument("ruling", nargs="?", choices=rulings, help="the last two settle an unknown outcome")
    for guarding in (proxy, rule):
        guarding.path("--journal", "default: NAME.journal beside the app")
        guarding.kafka("use the workers there; by default, no broker")


def _reporting(command: _Add) -> None:
    def on_store(name: str, does: str) -> Command:
        added = command(name, f"data.{name}", does, app=False, kafka=False)
        return added.option("app", "APP", "file.py:app, module:app, or the store's FILE.duckdb").store()

    on_store("query", "run SQL on the store, read-only").option("sql", "SQL").json()
    on_store("export", "write the store's tables as Parquet files").path("folder", called="FOLDER")
    report = on_store("report", "sum up a period, or show one decision, from the store")
    report.option("--since", "T", f"decided at T or later: {MOMENT}", type=moment)
    report.option("--until", "T", "decided before T", type=moment)
    report.option("--id", "ID", f"one decision: {_ID}").path("--html", "write it as one page, with plots")
    report.json("JSON").flag("--unmasked", _UNMASKED)
