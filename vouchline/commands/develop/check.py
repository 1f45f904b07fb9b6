"""`check`: lint a catalog, and draw its graph."""

from argparse import Namespace
from collections.abc import Iterator

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.catalog.lint import Remark, lint
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.catalog_graph import Graph
from vouchline.sinks.render.terminal import counted


def check(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    plan, remarks = compiled(app).plan, sorted(_remarks(app), key=lambda remark: not remark.severe)
    judges = {
        q.name: [*q.parts, *(name for name, asked in plan.constraints.items() if q in asked)] for q in plan.questions
    }
    graph = Graph(app.manifest, judges, {name: list(step.fallbacks) for name, step in plan.steps.items()})
    if arguments.graph:
        if arguments.graph.suffix not in (".svg", ".mmd"):
            raise VouchlineError("--graph names a .svg file, or a .mmd file for Mermaid")
        drawn = graph.svg() if arguments.graph.suffix == ".svg" else graph.mermaid()
        arguments.graph.write_text(drawn, encoding="utf-8")
    severe = sum(remark.severe for remark in remarks)
    if arguments.json:
        print_json({"app": app.name, "version": app.version, "remarks": [remark._asdict() for remark in remarks]})
    else:
        print_lines([*graph.tree(), ""])
        print_lines(f"{'warning' if one.severe else 'note'}: {one.about}: {one.text}" for one in remarks)
        found = f"{counted(severe, 'warning')}, {counted(len(remarks) - severe, 'note')}"
        print_lines([f"{app.name}, catalog {app.version[:12]}: {found}"])
    return FOUND if severe or (arguments.strict and remarks) else OK


def _remarks(app: App) -> Iterator[Remark]:
    yield from lint(compiled(app).plan)
    for unseen in app.manifest["unseen"]:
        part, _, what = unseen.partition(": ")
        yield Remark(False, part, f"its fingerprint does not cover {what}")
    for question in compiled(app).plan.learned:
        if question.learning.promise and (unfit := runtime(app).models.of[question.name].unfit):
            yield Remark(runtime(app).models.version is not None, f"the question {question.name}", unfit)
