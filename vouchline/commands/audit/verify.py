"""`verify` and `replay`: the commands that audit what is stored."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from vouchline.commands import FOUND, OK
from vouchline.commands.audit import verify_offline
from vouchline.commands.cli.case_sources import stored_cases
from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.notarised import Leaves, LogCheck, unsigned
from vouchline.processors.audit.verify import Finding
from vouchline.schemas.checkpoints import Checkpoint
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks.render.terminal import counted
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
from vouchline.streams.kafka.topics import names_of

_HARMLESS = {"ok", "model changed", "erased", "unfinished", "archived"}
_SAME_CHANGE_SHOWN = 3


def verify(arguments: Namespace) -> int:
    file = Path(arguments.app)
    if file.suffix in (".json", ".jsonl") or (file.suffix not in ("", ".py") and file.is_file()):
        return verify_offline.offline(arguments)
    return _Audit(arguments).run(again=False)


def replay(arguments: Namespace) -> int:
    return _Audit(arguments).run(again=True)


class _Audit:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._app, self._kept = (
            arguments,
            load_app(arguments.app),
            verify_offline.kept(arguments.checkpoint),
        )
        if self._kept and arguments.offline:
            raise VouchlineError("the notary's logs are on Kafka, so --checkpoint does not go with --offline")
        self._keys = verify_offline.keys(arguments.key, compiled(self._app).files.public_key, required=bool(self._kept))
        self._statuses, self._changes, self._signed, self._found = Counter[str](), Counter[str](), 0, False

    def run(self, again: bool) -> int:
        latest, logged = self._logs()
        check = LogCheck(self._kept, latest)
        self._tell(unsigned([*self._kept, *latest], self._app.name, self._keys))
        for stored in stored_cases(self._arguments, self._app, check.pieces(logged)):
            finding = examine(stored, runtime(self._app).replay if again else None)
            self._statuses[finding.status] += 1
            self._signed += stored.signed
            if finding.status not in _HARMLESS:
                self._tell([finding])
        self._tell(check.findings())
        if self._kept and (moved := self._statuses["archived"]):
            why = "said to be archived; name the folder with --archive"
            self._tell([Finding(counted(moved, "case"), "missing", why)])
        self._sum_up("replayed" if again else "verified", bool(latest))
        return FOUND if self._found else OK

    def _logs(self) -> tuple[list[Checkpoint], Iterable[Leaves]]:
        """In this order, so that the logs have all that the checkpoints cover, and the trace all that is logged."""
        if self._arguments.offline:
            return [], ()
        logs = MerkleLogReader(open_reader(self._arguments), names_of(compiled(self._app)))
        return logs.checkpoints(), logs.records()

    def _tell(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._found = True
            if finding.status == "code changed":
                self._changes[finding.detail] += 1
            if self._arguments.json:
                print_json(plain(finding))
            elif self._changes[finding.detail] <= _SAME_CHANGE_SHOWN:
                print_lines([str(finding)])

    def _sum_up(self, verb: str, notarised: bool) -> None:
        statuses = self._statuses
        if self._arguments.json:
            print_json({"cases": statuses.total(), "statuses": statuses, "signed": self._signed})
            return
        more = {detail: n - _SAME_CHANGE_SHOWN for detail, n in self._changes.items() if n > _SAME_CHANGE_SHOWN}
        print_lines(f"and {count:,} more: code changed: {detail}" for detail, count in more.items())
        under = f"{self._signed:,} of the cases are under"
        if self._kept:
            print_lines([f"{under} the kept checkpoints"])
        elif notarised:
            print_lines([f"{under} the checkpoints on Kafka; a rewrite of all shows only with --checkpoint"])
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        print_lines([f"{verb} {counted(statuses.total(), 'case')}: {counts}" if statuses else "there is no case yet"])
