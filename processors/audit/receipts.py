"""A receipt: one case, with the proof that a signed checkpoint covers it."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from vouchline.processors.audit.verify import Finding, verify
from vouchline.schemas import merkle
from vouchline.schemas.chain import Trace
from vouchline.schemas.checkpoints import Checkpoint, Hex32


class Receipt(BaseModel):
    """A case's trace with its proof of inclusion. It can be checked with no broker and no app."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    case: str
    records: dict[str, bytes | None]
    """The case's trace, by key."""
    index: int
    """The place of its last link in the log. That link commits to all before it."""
    proof: list[Hex32]
    """The Merkle inclusion proof of that link under the checkpoint's root."""
    checkpoint: Checkpoint

    @classmethod
    def of(cls, trace: Trace, index: int, proof: Sequence[bytes], checkpoint: Checkpoint) -> Self:
        """The receipt for a trace whose last link is leaf `index` of the checkpoint's log."""
        nodes = [node.hex() for node in proof]
        return cls(case=trace.case, records=trace.records, index=index, proof=nodes, checkpoint=checkpoint)

    @property
    def trace(self) -> Trace:
        return Trace(self.case, self.records)

    def check(self, keys: Collection[str]) -> Finding:
        """Verify the receipt, trusting only a checkpoint that one of these public keys signed."""
        checkpoint = self.checkpoint
        # 1. The notary signed this root.
        if problem := checkpoint.objection(keys):
            return Finding(self.case, "altered", problem)
        # 2. The values match their links, and the links hold together.
        finding = verify(self.trace, [])
        if finding.status in ("altered", "missing", "archived"):
            return finding
        # 3. The last link is a leaf under that root.
        link_count = sum("/v" not in key for key in self.records)
        last = self.records[f"{self.case}/{link_count - 1}"] or b""
        proof = [bytes.fromhex(node) for node in self.proof]
        root = bytes.fromhex(checkpoint.root)
        if not merkle.is_included(merkle.leaf_hash(last), self.index, checkpoint.size, proof, root):
            return Finding(self.case, "altered", f"its last link is not under {checkpoint}")
        return finding
