"""`solve`: one problem in words, or one program."""

from argparse import Namespace

from vouchline import solver
from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.cli.input_files import read_field
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.solution import lines, page
from vouchline.streams.client.client import Client


def solve(arguments: Namespace) -> int:
    if (arguments.text is None) == (arguments.program is None):
        raise VouchlineError("give either a problem in words, or --program FILE")
    options = {name: value for name in ("decides", "seconds", "feedback", "rounds") if (value := vars(arguments)[name])}
    if arguments.bootstrap and (options or arguments.model):
        raise VouchlineError(f"with --bootstrap the workers' app sets {next(iter(options), 'model')}")
    try:
        program = read_field(arguments.program) if arguments.program else ""
        text = read_field(None) if arguments.text == "-" else arguments.text or ""
    except UnicodeError:
        raise VouchlineError(f"{arguments.program or 'standard input'} is not UTF-8; save it so") from None
    if not (program + text).strip():
        raise VouchlineError(f"{arguments.program or 'the problem'} is empty")
    kafka = {"kafka_config": arguments.kafka_config, "registry": arguments.registry}
    if any(kafka.values()) and not arguments.bootstrap:
        raise VouchlineError("give --bootstrap too; without it, no broker is used")
    solution = solver.solve(
        "\n".join([text, *arguments.answer]).strip(),
        program=program,
        unique=arguments.unique,
        llm=arguments.model and solver.writer(arguments.model),
        client=arguments.bootstrap and Client(solver.app, arguments.bootstrap, **kafka),
        **options,
    )
    print_json(solution) if arguments.json else print_lines(lines(solution))
    if arguments.html:
        arguments.html.write_text(page(solution), encoding="utf-8")
    return {"solved": OK, "error": BAD_INPUT}.get(solution.status, FOUND)
