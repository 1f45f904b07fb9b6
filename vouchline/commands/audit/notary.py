"""`keygen`, `checkpoint` and `receipt`: giving proofs."""

import os
from argparse import Namespace
from pathlib import Path

from vouchline.commands import OK
from vouchline.commands.audit.verify_offline import kept
from vouchline.commands.cli.case_sources import archived
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.schemas.checkpoints import Signer
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
from vouchline.streams.kafka.topics import names_of


def keygen(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    file: Path = arguments.key or compiled(app).files.notary_key
    if file.exists() != arguments.rotate:
        raise VouchlineError(
            f"there is no key {file} to rotate" if arguments.rotate else f"{file} exists; --rotate replaces it"
        )
    if (public := file.with_suffix(".pub")) == file:
        usual = compiled(app).files.notary_key.name
        raise VouchlineError(f"{file} is the name for the public key; name the private one, such as {usual}")
    signer = Signer.of(file.read_bytes(), app.name, file).successor() if arguments.rotate else Signer.new(app.name)
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    draft.touch(0o600, exist_ok=False)
    draft.write_text(signer.model_dump_json() + "\n")
    draft.replace(file)
    with public.open("a") as keys:
        keys.write(f"{signer.key}\n")
    print_lines([f"The private key is in {file}; keep it secret.", f"The public key is in {public}: {signer.key}"])
    if arguments.rotate:
        print_lines(["Whoever holds an earlier public key can check what this one signs."])
    else:
        print_lines(["`vouchline run` now starts the notary."])
    return OK


def checkpoint(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    for one in MerkleLogReader(reader, names_of(compiled(app))).export(kept(arguments.since)):
        print_json(one)
    return OK


def receipt(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    casebook = CaseReader(reader, compiled(app))
    traces = archived(arguments, app) if arguments.archive else casebook.traces(casebook.cases_of(arguments.id))
    if traces[1:]:
        raise VouchlineError(f"several cases have that id; name one of {', '.join(trace.case for trace in traces)}")
    print_json(MerkleLogReader(reader, names_of(compiled(app))).receipt(traces[0], kept(arguments.checkpoint)))
    return OK
