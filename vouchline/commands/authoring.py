"""`check` and `test`: trying an app before it runs."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.cases import stored_cases
from vouchline.commands.opening import print_json, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.app.regression_cases import Regression
from vouchline.processors.audit.verify import verify
from vouchline.processors.catalog.lint import Remark, lint
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.render.catalog_graph import Graph
from vouchline.sinks.render.terminal import counted

log = logging.getLogger("vouchline")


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


def test(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    if arguments.record is not None:
        return _record(app, arguments)
    named = arguments.files or [
        str(path)
        for path in sorted(compiled(app).files.source.parent.glob(f"{compiled(app).files.source.stem}.cases.*"))
    ]
    if not named:
        raise VouchlineError(f"name a file of cases, or write {compiled(app).files.source.with_suffix('.cases.jsonl')}")
    counts = Counter[str]()
    for file in named:
        regression = Regression(app)
        rows = GoodRows(file, regression.columns, regression.run, app)
        for name, failures in rows:
            counts["failed" if failures else "passed"] += 1
            print_lines(f"FAILED {file}, line {rows.line}{name and f' ({name})'}: {failure}" for failure in failures)
        counts += Counter(unreadable=rows.refused)
    if not counts:
        raise VouchlineError(f"there is no case in {named[0]}")
    print_lines([", ".join(f"{count:,} {what}" for what, count in counts.items())])
    return BAD_INPUT if counts["unreadable"] else FOUND if counts["failed"] else OK


def _record(app: App, arguments: Namespace) -> int:
    """Where no event is named, it takes a few cases of each path through the checks."""
    regression, paths, wanted, unmaskable = Regression(app), Counter[bytes](), set(arguments.record), 0
    for stored in stored_cases(arguments, app):
        if verify(stored.trace, []).ok:
            case, path = regression.of_stored(stored.trace)
            named = set(arguments.record) & {case.name, stored.trace.case}
            if case.expect and (named if arguments.record else paths[path] < arguments.per_path):
                if arguments.unmasked or regression.mask(case):
                    print_json(case.model_dump(exclude_defaults=True))
                    paths[path] += 1
                else:
                    unmaskable += 1
                wanted -= named
    log.info("%s, on %s", counted(paths.total(), "case"), counted(len(paths), "path"))
    if unmaskable:
        log.warning(
            "left out %s whose answers rest on sensitive values; --unmasked writes them", counted(unmaskable, "case")
        )
    if wanted:
        raise VouchlineError(f"no stored case {min(wanted)} has an answer that a rule or a check gave")
    return OK
