"""`verify` of a file: check a receipt or exported checkpoints, with no broker and no app."""

from argparse import Namespace
from pathlib import Path

from pydantic import ValidationError

from vouchline.commands import FOUND, OK
from vouchline.commands.audit.proof_files import kept_checkpoints, trusted_keys
from vouchline.commands.cli.input_files import read_text
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.audit.notarised import discontinued, unsigned
from vouchline.processors.audit.receipts import Receipt
from vouchline.processors.audit.verify import Finding, read_chain
from vouchline.schemas.checkpoints import Checkpoint, read_checkpoints
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.formats import refuse_if_later
from vouchline.schemas.records import Answer
from vouchline.schemas.values import iso, plain
from vouchline.sinks.render import terminal


def verify_file(arguments: Namespace) -> int:
    """Check the receipt or the checkpoints in the file that stands in place of APP. It exits with 1 on a finding."""
    file = Path(arguments.app)
    keys = trusted_keys(arguments.key, None, required=True)
    text = read_text(file)
    if '"records"' in text:  # only a receipt has that key
        receipt = _parse_receipt(text, file)
        return _verify_receipt(receipt, kept_checkpoints(arguments.checkpoint), keys, arguments.json)
    checkpoints = read_checkpoints(text, file)
    return _verify_checkpoints(checkpoints, kept_checkpoints(arguments.checkpoint), keys, arguments.json)


def _verify_checkpoints(later: list[Checkpoint], earlier: list[Checkpoint], keys: list[str], as_json: bool) -> int:
    """Check that all the checkpoints are signed, and that the later ones continue the earlier."""
    app = later[0].app
    findings = [*unsigned([*earlier, *later], app, keys), *discontinued(earlier, later)]
    if as_json:
        print_json({"ok": not findings, "findings": plain(findings)})
    elif findings:
        print_lines(map(str, findings))
    else:
        verdict = "signed, and the logs only grew" if earlier else "signed"
        print_lines([f"{terminal.counted(len(later), 'checkpoint')} of {app}: {verdict}"])
    return FOUND if findings else OK


def _parse_receipt(text: str, file: Path) -> Receipt:
    try:
        return Receipt.model_validate_json(text)
    except ValidationError as error:
        refuse_if_later(text, file)
        raise VouchlineError(f"{file} is no receipt: {error.errors()[0]['msg']}") from None


def _verify_receipt(receipt: Receipt, kept: list[Checkpoint], keys: list[str], as_json: bool) -> int:
    """Check a receipt's proof. If checkpoints were kept, the receipt's own must be one of them."""
    finding = receipt.check(keys)
    checkpoint = receipt.checkpoint
    if kept and checkpoint.statement not in [other.statement for other in kept]:
        problem = f"{checkpoint} is not among the kept; ask for `receipt --checkpoint`"
        finding = Finding(receipt.case, "missing", problem)
    if finding.status in ("ok", "erased"):
        _print_valid_receipt(receipt, finding, as_json)
        return OK
    if as_json:
        print_json({"ok": False, "findings": [plain(finding)]})
    else:
        print_lines([str(finding)])
    return FOUND


def _print_valid_receipt(receipt: Receipt, finding: Finding, as_json: bool) -> None:
    """Print what the receipt proves: the event, and its latest answers."""
    entries = read_chain(receipt.trace)
    opening = entries[0].values()
    decided_at = iso(entries[-1].link.at)
    answers = {name: Answer.of(answer) for name, answer in entries[-1].values().get("answers", {}).items()}
    checkpoint = receipt.checkpoint
    if as_json:
        print_json(
            {
                "ok": True,
                "app": checkpoint.app,
                "case": receipt.case,
                "status": finding.status,
                "id": opening.get("id"),
                "at": decided_at,
                "signed_at": checkpoint.at,
                "event": opening.get("event"),
                "answers": answers,
            }
        )
    else:
        print_lines([f"The receipt holds: case {receipt.case} of {checkpoint.app}, signed at {checkpoint.at}"])
        print_lines([f"Event {opening['id']}, decided at {decided_at}" if finding.ok else "Its values are erased"])
        print_lines(terminal.answers(answers))
