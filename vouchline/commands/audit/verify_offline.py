"""Reading public keys, receipts and exported checkpoints, and checking them with no broker and no app."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.input_files import read_text
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.audit.notarised import discontinued, unsigned
from vouchline.processors.audit.receipts import Receipt
from vouchline.processors.audit.verify import Finding, read_chain
from vouchline.schemas.checkpoints import Checkpoint, public_keys, read_checkpoints
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.formats import refuse_if_later
from vouchline.schemas.records import Answer
from vouchline.schemas.values import iso, plain
from vouchline.sinks.render import terminal


def keys(given: Sequence[str], beside: Path | None, required: bool) -> list[str]:
    """Each of `given` is a file, or a public key itself."""
    sources = given or ([str(beside)] if beside and beside.exists() else [])
    if required and not sources:
        raise VouchlineError("name the notary's public key with --key")
    texts = {one: one if len(one) == 64 and one.isalnum() else read_text(Path(one)) for one in sources}
    return [key for source, text in texts.items() for key in public_keys(text, source)]


def kept(file: Path | None) -> list[Checkpoint]:
    return read_checkpoints(read_text(file), file) if file else []


def offline(arguments: Namespace) -> int:
    """Of a receipt, or of exported checkpoints against earlier ones."""
    file, trusted = Path(arguments.app), keys(arguments.key, None, required=True)
    if '"records"' in (text := read_text(file)):
        try:
            given = Receipt.model_validate_json(text)
        except ValidationError as error:
            refuse_if_later(text, file)
            raise VouchlineError(f"{file} is no receipt: {error.errors()[0]['msg']}") from None
        return _of_receipt(given, trusted, kept(arguments.checkpoint), arguments.json)
    later, earlier = read_checkpoints(text, file), kept(arguments.checkpoint)
    findings = [*unsigned([*earlier, *later], later[0].app, trusted), *discontinued(earlier, later)]
    verdict = "signed, and the logs only grew" if earlier else "signed"
    if arguments.json:
        print_json({"ok": not findings, "findings": plain(findings)})
    else:
        print_lines(
            [*map(str, findings)] or [f"{terminal.counted(len(later), 'checkpoint')} of {later[0].app}: {verdict}"]
        )
    return FOUND if findings else OK


def _of_receipt(receipt: Receipt, trusted: list[str], held: list[Checkpoint], as_json: bool) -> int:
    finding, signed = receipt.check(trusted), receipt.checkpoint
    if held and signed.statement not in [one.statement for one in held]:
        finding = Finding(receipt.case, "missing", f"{signed} is not among the kept; ask for `receipt --checkpoint`")
    if finding.status not in ("ok", "erased"):
        print_json({"ok": False, "findings": [plain(finding)]}) if as_json else print_lines([str(finding)])
        return FOUND
    entries = read_chain(receipt.trace)
    opening, last = entries[0].values(), entries[-1]
    at = iso(last.link.at)
    answers = {name: Answer.of(answer) for name, answer in last.values().get("answers", {}).items()}
    if as_json:
        told = {"ok": True, "app": signed.app, "case": receipt.case, "status": finding.status, "id": opening.get("id")}
        print_json(told | {"at": at, "signed_at": signed.at, "event": opening.get("event"), "answers": answers})
    else:
        print_lines([f"The receipt holds: case {receipt.case} of {signed.app}, signed at {signed.at}"])
        print_lines([f"Event {opening['id']}, decided at {at}" if finding.ok else "Its values are erased"])
        print_lines(terminal.answers(answers))
    return OK
