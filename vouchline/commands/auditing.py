"""`verify` and `replay`: the commands that audit what is stored."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import open_app, print_json, print_lines
from vouchline.processors import verification
from vouchline.processors.app import App
from vouchline.processors.verification import Finding
from vouchline.schemas.values import plain
from vouchline.streams.archive import Archive

_HARMLESS = {"ok", "erased", "unfinished"}
_SAME_CHANGE_SHOWN = 3


def findings(archive: Archive, app: App | None) -> Iterator[Finding]:
    """One for each case. With an app, cases are also run again."""
    for trace, decisions, due in archive.everything():
        verified = verification.verify(trace, decisions, due)
        if app is None or verified.status == "unfinished":
            yield verified
        else:
            replayed = app.replay(trace)
            yield replayed if verified.ok or replayed.status == "altered" else verified


def verify(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    return _report(findings(Archive(reader, app), None), "verified", arguments.json)


def replay(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    return _report(findings(Archive(reader, app), app), "replayed", arguments.json)


def _report(found: Iterator[Finding], verb: str, as_json: bool) -> int:
    statuses, changes = Counter[str](), Counter[str]()
    for finding in found:
        statuses[finding.status] += 1
        if finding.status in _HARMLESS:
            continue
        if as_json:
            print_json(plain(finding))
            continue
        if finding.status == "code changed":
            changes[finding.detail] += 1
        if changes[finding.detail] <= _SAME_CHANGE_SHOWN:
            print_lines([str(finding)])
    if as_json:
        print_json({"cases": statuses.total(), "statuses": statuses})
    else:
        more = {detail: count - _SAME_CHANGE_SHOWN for detail, count in changes.items() if count > _SAME_CHANGE_SHOWN}
        print_lines(f"and {count:,} more: code changed: {detail}" for detail, count in more.items())
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        cases = f"{statuses.total():,} case{'s' * (statuses.total() != 1)}"
        print_lines([f"{verb} {cases}: {counts}" if statuses else "there is no case yet"])
    return OK if statuses.keys() <= _HARMLESS else FOUND
