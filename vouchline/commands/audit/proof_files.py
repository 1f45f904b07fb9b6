"""Read the notary's public keys and exported checkpoints from the files that a command is given."""

from collections.abc import Sequence
from pathlib import Path

from vouchline.commands.cli.input_files import read_text
from vouchline.schemas.checkpoints import Checkpoint, public_keys, read_checkpoints
from vouchline.schemas.errors import VouchlineError

_KEY_LENGTH = 64
"""Of an Ed25519 public key in hexadecimal."""


def trusted_keys(given: Sequence[str], default_file: Path | None, required: bool) -> list[str]:
    """The public keys that --key gives, each as a file or as the key itself, or else those in `default_file`."""
    sources = list(given)
    if not sources and default_file and default_file.exists():
        sources = [str(default_file)]
    if required and not sources:
        raise VouchlineError("name the notary's public key with --key")
    keys: list[str] = []
    for source in dict.fromkeys(sources):
        is_key = len(source) == _KEY_LENGTH and source.isalnum()
        keys += public_keys(source if is_key else read_text(Path(source)), source)
    return keys


def kept_checkpoints(file: Path | None) -> list[Checkpoint]:
    """The checkpoints that `vouchline checkpoint` exported to this file, if one is named."""
    return read_checkpoints(read_text(file), file) if file else []
