"""`diff` and `shadow`: what this catalog and model would make of stored cases, and of live ones. They write nothing."""

import logging
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.case_sources import stored_cases
from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.audit.verify import read_chain, verify
from vouchline.processors.changes.diff import Differ, Flip
from vouchline.processors.learning.registry import suited
from vouchline.schemas.chain import Trace
from vouchline.schemas.values import millis, plain
from vouchline.sinks.render.terminal import answer_text, counted, table
from vouchline.streams.client.case_reader import CaseReader

_EXAMPLES, _GROUPS = 3, 100
log = logging.getLogger("vouchline")


def diff(arguments: Namespace) -> int:
    app, since = _candidate(arguments), arguments.since and millis(arguments.since)
    tally = _Tally(app, arguments.json)
    for stored in stored_cases(arguments, app):
        status = "archived" if stored.archive and not stored.trace.records else verify(stored.trace, []).status
        if status != "ok" or not since or read_chain(stored.trace)[0].link.at >= since:
            tally.take(stored.trace, status)
    return tally.close(arguments.allow)


def shadow(arguments: Namespace) -> int:
    app = _candidate(arguments)
    tally, arriving = _Tally(app, arguments.json), CaseReader(open_reader(arguments), compiled(app)).arriving()
    log.info("shadowing %s with the catalog %s; Ctrl-C sums up", app.name, app.version[:12])
    with suppress(KeyboardInterrupt):
        for trace in islice(arriving, arguments.count):
            flips = tally.take(trace, verify(trace, []).status)
            if not arguments.json:
                print_lines(f"{f.id}: {f.question} {' would be '.join(_sides(f))}, by {f.part}" for f in flips)
    return tally.close(arguments.allow)


def _candidate(arguments: Namespace) -> App:
    app = load_app(arguments.app)
    if arguments.model:
        runtime(app).use_model(
            suited(compiled(app).plan, compiled(app).manifest, arguments.model.read_bytes(), arguments.model)
        )
    for problem in runtime(app).models.unsuited:
        log.warning("the fitted model does not suit the question %s", problem)
    return app


def _sides(flip: Flip) -> tuple[str, str]:
    now = answer_text(flip.now) if flip.kind == "flip" else "a dead letter"
    return answer_text(flip.was), f"unknown: {flip.reasons[0]}" if flip.kind == "unknown" else now


class _Tally:
    def __init__(self, app: App, as_json: bool) -> None:
        self._differ, self._as_json = Differ(compiled(app).pipeline, runtime(app).models), as_json
        self._statuses, self._parts, self._flipped = Counter[str](), Counter[str](), 0
        self._groups = Counter[tuple[str, ...]]()
        self._examples: dict[tuple[str, ...], list[str]] = defaultdict(list)

    def take(self, trace: Trace, status: str) -> list[Flip]:
        flips = list(self._differ.flips(trace)) if status == "ok" else []
        self._statuses[status] += 1
        self._flipped += bool(flips)
        self._parts.update({flip.part for flip in flips})
        for flip in flips:
            if self._as_json:
                print_json(plain(flip))
                continue
            group = flip.part, flip.question, *_sides(flip)
            if group not in self._groups and len(self._groups) >= _GROUPS:  # free text would give a row for each case
                group = flip.part, flip.question, "others", "others"
            self._groups[group] += 1
            if self._groups[group] <= _EXAMPLES:
                self._examples[group].append(flip.id)
        return flips

    def close(self, allowed: tuple[float, bool]) -> int:
        compared, skipped = self._statuses.pop("ok", 0), dict(self._statuses)
        if self._as_json:
            print_json({"cases": compared, "flipped": self._flipped, "by_part": self._parts, "skipped": skipped})
        else:
            print_lines(self._table())
            rest = ", ".join(f"{count:,} {status}" for status, count in skipped.items())
            verdict = f"{self._flipped:,} of {counted(compared, 'case')} would flip"
            print_lines([f"{verdict}; not compared: {rest}" if rest else verdict])
        most, in_percent = allowed
        return FOUND if self._flipped > (most * compared / 100 if in_percent else most) else OK

    def _table(self) -> Iterator[str]:
        for part, count in self._parts.most_common():
            own = [(group, n) for group, n in self._groups.most_common() if group[0] == part]
            rows = [[*group[1:], f"{n:,}", ", ".join(self._examples[group])] for group, n in own]
            yield f"{part}: {counted(count, 'case')}"
            yield from (f"  {line}" for line in table(["question", "was", "would be", ">cases", "such as"], rows))
            yield ""
