"""Which rulings on a question need a second person."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Approval(NamedTuple):
    answers: tuple[Any, ...] = ()
    """The rulings that need it, in wire form. With none, all do."""
    when: str | None = None
    """The part that says whether a case needs it. With none, all do."""

    def holds(self, facts: Mapping[str, Any]) -> bool:
        """Whether the case with these results needs it. It does if its condition has no result."""
        return self.when is None or facts.get(self.when) is not False

    def shown(self) -> dict[str, Any]:
        """Its fields in an open question."""
        return {"approval": True, **({"approval_of": list(self.answers)} if self.answers else {})}
