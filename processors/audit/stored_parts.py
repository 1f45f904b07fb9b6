"""The parts of a catalog as its manifest describes them, for cases whose code may no longer be at hand."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_RECORDED = "recorded "


class StoredPart(NamedTuple):
    """One entry of a manifest's `parts`."""

    stored_kind: str
    """As the manifest has it, such as `fact` or `recorded hard check`."""
    function: str
    reads: list[str]
    needed_by: list[str]
    """The questions that depend on it."""
    fingerprint: str

    @property
    def kind(self) -> str:
        """The kind, whether or not the part is recorded."""
        return self.stored_kind.removeprefix(_RECORDED)

    @property
    def is_recorded(self) -> bool:
        return self.stored_kind.startswith(_RECORDED) or self.stored_kind == "history"


def parts_in(manifest: Mapping[str, Any]) -> dict[str, StoredPart]:
    """The parts of a parsed manifest, by name."""
    return {
        name: StoredPart(part["kind"], part["function"], part["reads"], part["needed_by"], part["fingerprint"])
        for name, part in manifest["parts"].items()
    }
