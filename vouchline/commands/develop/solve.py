"""`solve`: solve one problem that is stated in words, or one clingo program, or open a page to do that in."""

import webbrowser
from argparse import Namespace
from threading import Thread
from typing import Any

from vouchline import solver
from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.cli.input_files import read_field
from vouchline.commands.cli.loading import open_client, refuse_kafka_options_without_broker
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.solving.commentary import commentary
from vouchline.processors.solving.examples import EXAMPLES
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.solution import lines, page
from vouchline.sinks.render.solution_order import in_order

_OF_THE_PROBLEM = ("decides", "seconds")
_OF_THE_APP = ("feedback", "rounds")
"""Both are passed on to `solver.solve` under their own names, if they are given."""


def solve(arguments: Namespace) -> int:
    """Print the solution. It exits with 0 if the problem is solved, with 2 on an error, and otherwise with 1."""
    if arguments.bootstrap and (refused := _given(arguments, *_OF_THE_APP, "model")):
        raise VouchlineError(f"with --bootstrap the workers' app sets {next(iter(refused))}")
    refuse_kafka_options_without_broker(arguments)
    if arguments.open:
        return _open_page(arguments)
    if arguments.port:
        raise VouchlineError("--port needs --open")
    text, program = _problem(arguments)
    options = _given(arguments, *_OF_THE_PROBLEM, *_OF_THE_APP)
    solution = solver.solve(
        text,
        program=program,
        unique=arguments.unique,
        llm=solver.writer(arguments.model) if arguments.model else None,
        client=open_client(arguments, solver.app) if arguments.bootstrap else None,
        **options,
    )
    shown = in_order(solution)
    if arguments.json:
        print_json(shown)
    if arguments.html or not arguments.json:
        row = solver.row_of(solver.event_of(text, program, arguments.unique, options))
        said = commentary(solver.solver_of(compiled(solver.app)), row, solution)
        if not arguments.json:
            print_lines(lines(shown, said))
        if arguments.html:
            arguments.html.write_text(page(shown, said), encoding="utf-8")
    if solution.status == "error":
        return BAD_INPUT
    return OK if solution.status == "solved" else FOUND


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name)}


def _problem(arguments: Namespace) -> tuple[str, str]:
    """The text with its answers, and the program. One of them is empty; with --open, both may be."""
    sources = [one for one in (arguments.text, arguments.program, arguments.example) if one is not None]
    if arguments.open and not sources:
        return "", ""
    if len(sources) != 1:
        raise VouchlineError("give either a problem in words, or --program FILE, or --example NAME; or try --open")
    program = read_field(arguments.program) if arguments.program else ""
    text = read_field(None) if arguments.text == "-" else arguments.text or ""
    if arguments.example is not None:
        examples = {one.name: (one.text, one.program) for one in EXAMPLES}
        if arguments.example not in examples:
            raise VouchlineError(f"the examples are {', '.join(examples)}")
        text, program = examples[arguments.example]
    if not (program + text).strip():
        raise VouchlineError(f"{arguments.program or 'the problem'} is empty")
    if program and arguments.answer:
        raise VouchlineError("--answer goes with a problem in words")
    return "\n".join([text, *arguments.answer]).strip(), program


def _open_page(arguments: Namespace) -> int:
    """Serve the page for solving, and show it in the browser, until Ctrl-C."""
    if refused := _given(arguments, "bootstrap", "json", "html"):
        raise VouchlineError(f"--open shows the solution on its page, and takes no --{next(iter(refused))}")
    try:
        from vouchline.serving.solve_page import solve_page
    except ModuleNotFoundError:
        raise VouchlineError("--open needs an extra: pip install 'vouchline[serve]'") from None
    text, program = _problem(arguments)
    start = {"text": text, "program": program, "unique": arguments.unique} | _given(arguments, *_OF_THE_PROBLEM)
    app = solver.solver(solver.writer(arguments.model) if arguments.model else None, **_given(arguments, *_OF_THE_APP))
    with solve_page(app, start, arguments.port or 0) as (address, thread):
        print_lines([f"The solver is at {address}. Ctrl-C stops it."])
        Thread(target=webbrowser.open, args=[address], daemon=True).start()  # some browsers return only when closed
        thread.join()
    raise VouchlineError("the server has stopped")
