"""`keygen`, `checkpoint` and `receipt`, and checking what they give with no broker and no app."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import open_app, print_json, print_lines, read_text
from vouchline.processors.audit.notarised import discontinued, unsigned
from vouchline.processors.audit.receipts import Receipt
from vouchline.processors.catalog.loading import load_app
from vouchline.processors.verification import Finding, read_chain
from vouchline.schemas.checkpoints import Checkpoint, Signer, public_keys, read_checkpoints
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import Answer
from vouchline.schemas.values import iso, plain
from vouchline.sinks import terminal
from vouchline.streams.casebook import Casebook
from vouchline.streams.logs import Logs
from vouchline.streams.topics import names_of


def keygen(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    file: Path = arguments.key or app._key
    if file.exists() != arguments.rotate:
        raise VouchlineError(
            f"there is no key {file} to rotate" if arguments.rotate else f"{file} exists; --rotate replaces it"
        )
    if (public := file.with_suffix(".pub")) == file:
        raise VouchlineError(f"{file} is the name for the public key; name the private one, such as {app._key.name}")
    signer = Signer.of(file.read_bytes(), app.name, file).successor() if arguments.rotate else Signer.new(app.name)
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    draft.touch(0o600, exist_ok=False)
    draft.write_text(signer.model_dump_json() + "\n")
    draft.replace(file)
    with public.open("a") as keys:
        keys.write(f"{signer.key}\n")
    then = (
        "Whoever holds an earlier public key can check what this one signs."
        if arguments.rotate
        else "`vouchline run` now starts the notary."
    )
    print_lines(
        [f"The private key is in {file}; keep it secret.", f"The public key is in {public}: {signer.key}", then]
    )
    return OK


def keys(given: Sequence[str], beside: Path | None, required: bool) -> list[str]:
    """Each of `given` is a file, or a public key itself."""
    sources = given or ([str(beside)] if beside and beside.exists() else [])
    if required and not sources:
        raise VouchlineError("name the notary's public key with --key")
    texts = {one: one if len(one) == 64 and one.isalnum() else read_text(Path(one)) for one in sources}
    return [key for source, text in texts.items() for key in public_keys(text, source)]


def kept(file: Path | None) -> list[Checkpoint]:
    return read_checkpoints(read_text(file), file) if file else []


def checkpoint(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    for one in Logs(reader, names_of(app)).export(kept(arguments.since)):
        print_json(one)
    return OK


def receipt(arguments: Namespace) -> int:
    from vouchline.commands.explaining import archived

    app, reader = open_app(arguments)
    casebook = Casebook(reader, app)
    traces = archived(arguments, app) if arguments.archive else casebook.traces(casebook.cases_of(arguments.id))
    if traces[1:]:
        raise VouchlineError(f"several cases have that id; name one of {', '.join(trace.case for trace in traces)}")
    print_json(Logs(reader, names_of(app)).receipt(traces[0], kept(arguments.checkpoint)))
    return OK


def offline(arguments: Namespace) -> int:
    """Of a receipt, or of exported checkpoints against earlier ones."""
    file, trusted = Path(arguments.app), keys(arguments.key, None, required=True)
    if '"records"' in (text := read_text(file)):
        try:
            given = Receipt.model_validate_json(text)
        except ValidationError as error:
            raise VouchlineError(f"{file} is no receipt that this release knows: {error.errors()[0]['msg']}") from None
        return _of_receipt(given, trusted, kept(arguments.checkpoint), arguments.json)
    later, earlier = read_checkpoints(text, file), kept(arguments.checkpoint)
    findings = [*unsigned([*earlier, *later], later[0].app, trusted), *discontinued(earlier, later)]
    verdict = (
        f"{terminal.counted(len(later), 'checkpoint')} of {later[0].app}: signed"
        + ", and the logs only grew" * bool(earlier)
    )
    if arguments.json:
        print_json({"ok": not findings, "findings": plain(findings)})
    else:
        print_lines([*map(str, findings)] or [verdict])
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
    answers = {name: Answer.of(answer) for name, answer in last.values().get("answers", {}).items()}
    if as_json:
        told = {"ok": True, "app": signed.app, "case": receipt.case, "status": finding.status, "id": opening.get("id")}
        print_json(
            told | {"at": iso(last.link.at), "signed_at": signed.at, "event": opening.get("event"), "answers": answers}
        )
    else:
        print_lines([f"The receipt holds: case {receipt.case} of {signed.app}, signed at {signed.at}"])
        print_lines(
            [f"Event {opening['id']}, decided at {iso(last.link.at)}" if finding.ok else "Its values are erased"]
        )
        print_lines(terminal.answers(answers))
    return OK
