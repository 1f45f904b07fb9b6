"""Signed checkpoints of the notary's logs, and the Ed25519 keys that sign them.

See docs/guides/prove-to-an-auditor.md.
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
    return "".join(f"{line}\n" for line in lines).encode()


class Succession(BaseModel, frozen=True):
    """An earlier key's word that the next one takes its place."""

    key: Hex32
    successor: Hex32
    signature: _Signature


class Checkpoint(BaseModel, frozen=True):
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
        return "vouchline checkpoint 1", self.app, self.partition, self.partitions, self.size, self.root, self.at

    def objection(self, keys: Collection[str]) -> str | None:
        """Why the holder of these public keys cannot rely on it."""
        trusted = set(keys)
        for one in self.successions:
            if one.key in trusted and _is_signed(one.key, one.signature, *_succeeding(self.app, one.successor)):
                trusted.add(one.successor)
        if self.key not in trusted:
            return f"{self} is signed by the key {self.key[:12]}, which is not the one named, nor its successor"
        return None if _is_signed(self.key, self.signature, *self.statement) else f"{self} has a false signature"


def _succeeding(app: str, successor: str) -> tuple[str, ...]:
    return "vouchline succession 1", app, successor


class Signer(BaseModel, frozen=True):
    """The content of a notary's key file."""

    format: Literal[1] = 1
    app: _Word
    secret: Hex32 = Field(repr=False)
    successions: list[Succession] = []

    @classmethod
    def new(cls, app: str) -> Self:
        return cls(app=app, secret=Ed25519PrivateKey.generate().private_bytes_raw().hex())

    @classmethod
    def of(cls, text: str | bytes, app: str, source: object) -> Self:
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
        return self._private.public_key().public_bytes_raw().hex()

    def _sign(self, lines: Iterable[object]) -> str:
        return self._private.sign(_message(lines)).hex()

    def successor(self) -> Self:
        """A new key that whoever trusts this one will trust."""
        new = self.new(self.app)
        word = Succession(key=self.key, successor=new.key, signature=self._sign(_succeeding(self.app, new.key)))
        return new.model_copy(update={"successions": [*self.successions, word]})

    def checkpoint(self, partition: int, partitions: int, tree: Tree, at: int) -> Checkpoint:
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
    keys = text.lower().split()
    if not keys or not all(re.fullmatch("[0-9a-f]{64}", key) for key in keys):
        raise VouchlineError(
            f"{source} holds no public key, which is 64 hex digits; `vouchline keygen` writes NAME.pub"
        )
    return keys


def read_checkpoints(text: str, source: object) -> list[Checkpoint]:
    """One or more exports, as JSON Lines."""
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            found += [Checkpoint.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            refuse_if_later(line, source)
            raise VouchlineError(f"{source}, line {number}: it is no checkpoint that this release knows") from None
    if lacking := set(range(max((one.partitions for one in found), default=1))) - {one.partition for one in found}:
        raise VouchlineError(
            f"{source} has no checkpoint of partition {min(lacking)}; `vouchline checkpoint` gives all"
        )
    return found
