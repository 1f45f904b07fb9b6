"""`keygen`, `checkpoint` and `receipt`: make the notary's key, and export proofs of what it has signed."""

import os
from argparse import Namespace
from pathlib import Path

from vouchline.commands import OK
from vouchline.commands.audit.proof_files import kept_checkpoints
from vouchline.commands.cli.case_sources import archived_traces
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
    """Write a new private key, and append its public key to the .pub file beside it."""
    app = load_app(arguments.app)
    default_file = compiled(app).files.notary_key
    file: Path = arguments.key or default_file
    public_file = file.with_suffix(".pub")
    if arguments.rotate and not file.exists():
        raise VouchlineError(f"there is no key {file} to rotate")
    if file.exists() and not arguments.rotate:
        raise VouchlineError(f"{file} exists; --rotate replaces it")
    if public_file == file:
        usual = default_file.name
        raise VouchlineError(f"{file} is the name for the public key; name the private one, such as {usual}")

    signer = Signer.of(file.read_bytes(), app.name, file).successor() if arguments.rotate else Signer.new(app.name)
    _write_private(file, signer.model_dump_json() + "\n")
    with public_file.open("a") as public_keys:
        public_keys.write(f"{signer.key}\n")
    print_lines([f"The private key is in {file}; keep it secret.", f"The public key is in {public_file}: {signer.key}"])
    if arguments.rotate:
        print_lines(["Whoever holds an earlier public key can check what this one signs."])
    else:
        print_lines(["`vouchline run` now starts the notary."])
    return OK


def _write_private(file: Path, text: str) -> None:
    """Replace the file atomically with one that only its owner can read."""
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    draft.touch(0o600, exist_ok=False)
    draft.write_text(text)
    draft.replace(file)


def checkpoint(arguments: Namespace) -> int:
    """Print the latest checkpoint of each of the notary's logs."""
    app, reader = open_app(arguments)
    logs = MerkleLogReader(reader, names_of(compiled(app)))
    for exported in logs.export(kept_checkpoints(arguments.since)):
        print_json(exported)
    return OK


def receipt(arguments: Namespace) -> int:
    """Print the receipt of the one case with the given id."""
    app, reader = open_app(arguments)
    cases = CaseReader(reader, compiled(app))
    traces = archived_traces(arguments, app) if arguments.archive else cases.traces(cases.cases_of(arguments.id))
    if len(traces) > 1:
        raise VouchlineError(f"several cases have that id; name one of {', '.join(trace.case for trace in traces)}")
    logs = MerkleLogReader(reader, names_of(compiled(app)))
    print_json(logs.receipt(traces[0], kept_checkpoints(arguments.checkpoint)))
    return OK
