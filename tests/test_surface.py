"""What users write programs against stands in surface.txt, so that a change to it is seen.

To take up a change: `python -m tests.test_surface > tests/surface.txt`. A line may grow; no released name may go.
"""

import inspect
import subprocess
import sys
from argparse import _SubParsersAction
from contextlib import closing
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from vouchline import App
from vouchline.commands import parser
from vouchline.examples.refunds import app, outcome
from vouchline.schemas import avro
from vouchline.serving import tools
from vouchline.serving.api import api
from vouchline.serving.server import service_of
from vouchline.streams.topics import names_of

MODULES = ["vouchline", *(f"vouchline.{name}" for name in ("deciders", "extractors", "guard", "agent"))]


class Unspelled:
    def __repr__(self):
        return "..."


def signature(function):
    """With no annotations, as each Python prints them in its own way."""

    def bare(parameter):
        spelled = parameter.default is parameter.empty or isinstance(parameter.default, int | float | str | None)
        return parameter.replace(annotation=parameter.empty, default=parameter.default if spelled else Unspelled())

    given = inspect.signature(function).parameters
    return str(inspect.Signature([bare(one) for name, one in given.items() if name != "self" and name[0] != "_"]))


def members(name, kind):
    if issubclass(kind, Exception):
        yield f"{name}: {kind.__base__.__name__}"
        return
    ours = [base for base in kind.__mro__ if base.__module__.startswith("vouchline")]
    if issubclass(kind, App) and kind is not App:
        yield f"{name}: App"
        ours = ours[: ours.index(App)]
    held = {member: value for base in reversed(ours) for member, value in vars(base).items()}
    declared = [field.name for field in fields(kind)] if is_dataclass(kind) else []
    declared += [*getattr(kind, "model_fields", ()), *getattr(kind, "_fields", ())]
    declared += [member for member, value in held.items() if isinstance(value, property | cached_property)]
    if attributes := [member for member in declared if member[0] != "_"]:
        yield f"{name} has {' '.join(attributes)}"
    if name == kind.__name__ and "__init__" in held and held["__init__"].__module__ != "typing":
        yield f"{name}{signature(kind.__init__)}"
    for member in sorted(held.keys() - {*attributes}):
        if member[0] != "_" and inspect.isroutine(getattr(kind, member)):
            yield f"{name}.{member}{signature(getattr(kind, member))}"


def names():
    for module in map(import_module, MODULES):
        yield f"{module.__name__}: {' '.join(module.__all__)}"
        for name in module.__all__:
            if inspect.isclass(value := getattr(module, name)):
                yield from members(name, value)
            elif inspect.isfunction(value):
                yield f"{name}{signature(value)}"
        yield ""
    yield from members("question", type(outcome))
    yield from members("knowledge", type(app.knowledge))


def commands(command):
    words, below = [command.prog], []
    for action in command._actions:
        if isinstance(action, _SubParsersAction):
            below += action.choices.values()
        elif action.dest not in ("help", "verbose"):
            choices = f"={'|'.join(action.choices)}" if action.choices else ""
            words.append((action.option_strings or [f"{action.dest.upper()}{action.nargs or ''}"])[0] + choices)
    yield " ".join(words)
    for one in below:
        yield from commands(one)


def routes():
    with closing(service_of(app, None)) as service:
        for path, operations in sorted(api(service, {}).openapi()["paths"].items()):
            for method, operation in operations.items():
                asked = [one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"]
                yield " ".join([method.upper(), path, *asked])
        for tool in (*tools._asking(service), *tools._reviewing(service)):
            yield " ".join(["MCP", tool.run.__name__, *tool.arguments])


def surface():
    schemas = sorted(file.name.removesuffix(".avsc") for file in files(avro).iterdir() if file.name.endswith(".avsc"))
    sections = {
        "Python": names(),
        "Commands": commands(parser()),
        "HTTP and MCP": routes(),
        "Topics": [" ".join(sorted(name.removeprefix(app.name) for name in names_of(app).values()))],
        "Avro fingerprints": (f"{name} {avro.published(name).header[2:].hex()}" for name in schemas),
    }
    return "\n".join("".join(f"{line}\n" for line in (f"# {title}", *lines)) for title, lines in sections.items())


def test_the_public_surface_is_as_it_was_released():
    assert surface().splitlines() == Path(__file__).with_name("surface.txt").read_text().splitlines()


def test_help_imports_only_the_standard_library_and_the_parser():
    script = """
import sys
before = {*sys.modules}
from vouchline.commands import main
try:
    main(["--help"])
finally:
    print(*sys.modules.keys() - before, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "usage: vouchline" in done.stdout
    loaded = {name for name in done.stderr.split() if name.partition(".")[0] not in sys.stdlib_module_names}
    parsing = ("commands", "commands.arguments", "commands.declaring", "commands.kinds", "schemas", "schemas.errors")
    assert loaded == {"vouchline", *(f"vouchline.{name}" for name in parsing)}


if __name__ == "__main__":
    print(surface(), end="")
