"""Signed checkpoints of the notary's logs, and the Ed25519 keys that sign them.

See docs/reference/topics.md.
"""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.formats import refuse_if_later
from vouchline.schemas.merkle import Tree
from vouchline.schemas.values import iso

Hex32 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
_Signature = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{128}$")]
_Word = Annotated[str, StringConstraints(pattern=r"^\S+$")]


def _is_signed(key: str, signature: str, *lines: object) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), _message(lines))
    except InvalidSignature:
        return False
    return True


def _message(lines: Iterable[object]) -> bytes:
    """The bytes that are signed: each line with a newline."""
    return "".join(f"{line}\n" for line in lines).encode()


class Succession(BaseModel, frozen=True):
    """A statement, signed by `key`, that the key `successor` takes its place."""

    key: Hex32
    successor: Hex32
    signature: _Signature


class Checkpoint(BaseModel, frozen=True):
    """The notary's signed statement of the size and the Merkle root of one partition's log."""

    format: Literal[1] = 1
    app: _Word
    partition: int = Field(ge=0)
    partitions: int = Field(gt=0, le=100_000)
    size: int = Field(ge=0, lt=2**63)
    root: Hex32
    at: _Word
    key: Hex32
    signature: _Signature
    successions: list[Succession] = []
    consistency: dict[int, list[Hex32]] = {}
    """In an export, by an earlier size of this log, the proof that it has only grown since."""

    def __str__(self) -> str:
        return f"the checkpoint of {self.at}"

    @property
    def statement(self) -> tuple[object, ...]:
        """The lines that are signed."""
        return "vouchline checkpoint 1", self.app, self.partition, self.partitions, self.size, self.root, self.at

    def objection(self, keys: Collection[str]) -> str | None:
        """Why someone who trusts these public keys cannot rely on it, or None if they can."""
        trusted = set(keys)
        for step in self.successions:
            if step.key in trusted and _is_signed(step.key, step.signature, *_succeeding(self.app, step.successor)):
                trusted.add(step.successor)
        if self.key not in trusted:
            return f"{self} is signed by the key {self.key[:12]}, which is not the one named, nor its successor"
        return None if _is_signed(self.key, self.signature, *self.statement) else f"{self} has a false signature"


def _succeeding(app: str, successor: str) -> tuple[str, ...]:
    """The lines that a succession signs."""
    return "vouchline succession 1", app, successor


class Signer(BaseModel, frozen=True):
    """The content of a notary's key file."""

    format: Literal[1] = 1
    app: _Word
    secret: Hex32 = Field(repr=False)
    successions: list[Succession] = []

    @classmethod
    def new(cls, app: str) -> Self:
        """A signer with a new random key."""
        return cls(app=app, secret=Ed25519PrivateKey.generate().private_bytes_raw().hex())

    @classmethod
    def of(cls, text: str | bytes, app: str, source: object) -> Self:
        """Read a key file of this app. Raises VouchlineError, naming `source`, if it is none."""
        try:
            signer = cls.model_validate_json(text)
        except ValidationError:  # its message would quote the secret
            refuse_if_later(text, source)
            raise VouchlineError(f"{source} is no notary's key; `vouchline keygen` makes one") from None
        if signer.app != app:
            raise VouchlineError(f"{source} is the key of {signer.app}, not of {app}")
        return signer

    @property
    def _private(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.secret))

    @property
    def key(self) -> str:
        """The public key, in hex."""
        return self._private.public_key().public_bytes_raw().hex()

    def _sign(self, lines: Iterable[object]) -> str:
        return self._private.sign(_message(lines)).hex()

    def successor(self) -> Self:
        """A signer with a new key, which whoever trusts this one will trust."""
        new = self.new(self.app)
        step = Succession(key=self.key, successor=new.key, signature=self._sign(_succeeding(self.app, new.key)))
        return new.model_copy(update={"successions": [*self.successions, step]})

    def checkpoint(self, partition: int, partitions: int, tree: Tree, at: int) -> Checkpoint:
        """Sign the state of one partition's log at the time `at`, in milliseconds."""
        draft = Checkpoint(
            app=self.app,
            partition=partition,
            partitions=partitions,
            size=tree.size,
            root=tree.root.hex(),
            at=iso(at),
            key=self.key,
            signature="0" * 128,
            successions=self.successions,
        )
        return draft.model_copy(update={"signature": self._sign(draft.statement)})


def public_keys(text: str, source: object) -> list[str]:
    """The keys in a `.pub` file. Raises VouchlineError, naming `source`, if it holds none or anything else."""
    keys = text.lower().split()
    if not keys or not all(re.fullmatch("[0-9a-f]{64}", key) for key in keys):
        raise VouchlineError(
            f"{source} holds no public key, which is 64 hex digits; `vouchline keygen` writes NAME.pub"
        )
    return keys


def read_checkpoints(text: str, source: object) -> list[Checkpoint]:
    """Read one or more exports, as JSON Lines. Raises VouchlineError unless every partition has a checkpoint."""
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            found.append(Checkpoint.model_validate_json(line))
        except ValidationError:
            refuse_if_later(line, source)
            raise VouchlineError(f"{source}, line {number}: it is no checkpoint that this release knows") from None
    partitions = max((checkpoint.partitions for checkpoint in found), default=1)
    if lacking := set(range(partitions)) - {checkpoint.partition for checkpoint in found}:
        raise VouchlineError(
            f"{source} has no checkpoint of partition {min(lacking)}; `vouchline checkpoint` gives all"
        )
    return found
