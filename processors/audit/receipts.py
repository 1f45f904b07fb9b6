"""A receipt: one case, with the proof that a signed checkpoint covers it."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from vouchline.processors.audit.verify import Finding, verify
from vouchline.schemas import merkle
from vouchline.schemas.chain import Trace
from vouchline.schemas.checkpoints import Checkpoint, Hex32


class Receipt(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    case: str
    records: dict[str, bytes | None]
    index: int
    """The place of its last link in the log. That link commits to all before it."""
    proof: list[Hex32]
    checkpoint: Checkpoint

    @classmethod
    def of(cls, trace: Trace, index: int, proof: Sequence[bytes], checkpoint: Checkpoint) -> Self:
        nodes = [node.hex() for node in proof]
        return cls(case=trace.case, records=trace.records, index=index, proof=nodes, checkpoint=checkpoint)

    @property
    def trace(self) -> Trace:
        return Trace(self.case, self.records)

    def check(self, keys: Collection[str]) -> Finding:
        checkpoint = self.checkpoint
        # 1. The notary signed this root.
        if problem := checkpoint.objection(keys):
            return Finding(self.case, "altered", problem)
        # 2. The values match their links, and the links hold together.
        finding = verify(self.trace, [])
        if finding.status in ("altered", "missing", "archived"):
            return finding
        # 3. The last link is a leaf under that root.
        last = self.records[f"{self.case}/{sum('/v' not in key for key in self.records) - 1}"] or b""
        proof, root = [*map(bytes.fromhex, self.proof)], bytes.fromhex(checkpoint.root)
        if not merkle.is_included(merkle.leaf_hash(last), self.index, checkpoint.size, proof, root):
            return Finding(self.case, "altered", f"its last link is not under {checkpoint}")
        return finding
