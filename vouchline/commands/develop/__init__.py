"""Commands for writing an app and trying it before it runs on Kafka."""

from pathlib import Path

from vouchline.commands.cli.argument_types import share
from vouchline.commands.cli.builder import FILE_HELP, FROM_TOPICS_HELP, CommandGroup


def declare(commands: CommandGroup) -> None:
    init = commands.add("init", "write a working project, with regression cases and CI", app=False, kafka=False)
    init.path("folder", "where to write it", "FOLDER", nargs="?", default=Path())

    check = commands.add("check", "lint an app's catalog, and draw its graph", kafka=False)
    check.path("--graph", "also write the graph as .svg, or as .mmd for Mermaid")
    check.flag("--strict", "exit with 1 on a note, not only on a warning")
    check.json_flag("JSON")

    test = commands.add("test", "run regression cases with no broker, or record stored decisions as cases")
    test.option("files", "FILE", "files of cases; default: app.cases.* beside app.py", nargs="*")
    test.option("--record", "ID", "print stored decisions as cases: those with these ids, or else a sample", nargs="*")
    test.number("--per-path", "cases to sample for each path through the checks", default=1)
    test.case_source_options()
    test.flag("--unmasked", "record sensitive values")
    test.flag("--mutate", "change the app in small ways, and list the changes that no case notices")
    test.option("--min-score", "SHARE", "with --mutate, exit with 1 if the cases notice less, such as 90%%", type=share)
    test.flag("--boundaries", "print new cases at each threshold near these cases or events, for you to confirm")
    test.json_flag("the result of --mutate as JSON")
    test.table_options()

    evaluate = commands.add("evaluate", "grade an app on labelled cases, and compare with a baseline", kafka=False)
    evaluate.option("file", "FILE", f"the cases, with a column for each question: {FILE_HELP}")
    evaluate.path("--baseline", "exit with 1 if a figure is worse than in this file")
    evaluate.path("--write-baseline", "write the grades to this file, unless they are worse than --baseline")
    evaluate.option("--risk", "SHARE", "the share of errors for coverage at a risk", type=share, default=0.05)
    evaluate.json_flag("JSON")
    evaluate.table_options()
    evaluate.kafka_options(FROM_TOPICS_HELP)

    ask = commands.add("ask", "decide the events in a file, in order, with no broker", kafka=False)
    ask.option("file", "FILE", FILE_HELP)
    ask.flag("--emitted", "print what the app would emit to its topics, in place of the decisions")
    ask.table_options()
    ask.kafka_options(FROM_TOPICS_HELP)

    solve = commands.add("solve", "solve a problem stated in words, or a clingo program", app=False, kafka=False)
    solve.option("text", "TEXT", "the problem; - is standard input", nargs="?")
    solve.path("--program", "a clingo program to solve in place of a text; it needs no language model")
    solve.option("--example", "NAME", "an example to solve in place of a text, such as roster or understaffed")
    solve.flag("--open", "open a page for solving in the browser, with the problem filled in if one is given")
    solve.number("--port", "with --open, the port on loopback; default: a free one")
    solve.repeated("--answer", "TEXT", "your answer to a question that the solver asked")
    solve.flag("--unique", "expect exactly one solution")
    solve.option("--model", "NAME", "the language model at $OPENAI_BASE_URL; default: $VOUCHLINE_MODEL")
    solve.option("--decides", "NAME/ARITY", "the predicate that holds a program's decisions; default: assign/2")
    solve.number("--seconds", "the time limit for each program, up to 120; default: 10", "S")
    solve.number("--rounds", "how many programs the model may write; default: 4")
    solve.add_argument(
        "--feedback", choices=("typed", "generic"), help="what the model is told of a failed program; default: typed"
    )
    solve.json_flag("JSON")
    solve.path("--html", "also draw the solution on a web page")
    solve.kafka_options("ask the workers of vouchline.solver:app on these brokers; by default, no broker is used")
