"""`solve`: solve one problem that is stated in words, or one clingo program."""

from argparse import Namespace

from vouchline import solver
from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.cli.input_files import read_field
from vouchline.commands.cli.loading import open_client, refuse_kafka_options_without_broker
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.solution import lines, page

_SOLVER_OPTIONS = ("decides", "seconds", "feedback", "rounds")
"""The options that are passed on to `solver.solve` under their own names, if they are given."""


def solve(arguments: Namespace) -> int:
    """Print the solution. It exits with 0 if the problem is solved, with 2 on an error, and otherwise with 1."""
    if (arguments.text is None) == (arguments.program is None):
        raise VouchlineError("give either a problem in words, or --program FILE")
    options = {name: getattr(arguments, name) for name in _SOLVER_OPTIONS if getattr(arguments, name)}
    if arguments.bootstrap and (options or arguments.model):
        raise VouchlineError(f"with --bootstrap the workers' app sets {next(iter(options), 'model')}")
    program = read_field(arguments.program) if arguments.program else ""
    text = arguments.text or ""
    if text == "-":
        text = read_field(None)
    if not (program + text).strip():
        raise VouchlineError(f"{arguments.program or 'the problem'} is empty")
    refuse_kafka_options_without_broker(arguments)

    solution = solver.solve(
        "\n".join([text, *arguments.answer]).strip(),
        program=program,
        unique=arguments.unique,
        llm=solver.writer(arguments.model) if arguments.model else None,
        client=open_client(arguments, solver.app) if arguments.bootstrap else None,
        **options,
    )
    if arguments.json:
        print_json(solution)
    else:
        print_lines(lines(solution))
    if arguments.html:
        arguments.html.write_text(page(solution), encoding="utf-8")
    if solution.status == "error":
        return BAD_INPUT
    return OK if solution.status == "solved" else FOUND
