"""What an action did in one state, as an item of knowledge."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from vouchline.schemas.knowledge import Item
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import canonical, plain

NAME = "step"

Condition = tuple[str, str]
"""A feature, and its value as JSON text."""
Conditions = frozenset[Condition]


def conditions(state: Mapping[str, Any]) -> Conditions:
    return frozenset((feature, canonical(plain(value)).decode()) for feature, value in state.items())


def is_set(condition: Condition) -> bool:
    return condition[1] not in ("false", "null", "0", '""', "[]", "{}")


@stable_name("Outcome")
class Outcome(BaseModel, frozen=True):
    action: str
    before: dict[str, Any]
    result: Literal["done", "refused", "harmed"]
    changes: dict[str, Any] = {}

    def item(self, by: str) -> Item:
        """It is about the action in this state, so that only two results of the same try contradict one another."""
        about = f"{self.action} in {sha256(canonical(plain(self.before))).hexdigest()[:12]}"
        return Item(name=NAME, about=about, value=self.model_dump(), source="outcome", by=by)


def by_action(items: Mapping[str, Item]) -> dict[str, dict[str, Outcome]]:
    found: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for id, item in sorted(items.items()):
        with suppress(ValidationError):  # anyone may tell an item of this name
            if item.source == "outcome":
                outcome = Outcome.model_validate(item.value)
                found[outcome.action][id] = outcome
    return dict(sorted(found.items()))
