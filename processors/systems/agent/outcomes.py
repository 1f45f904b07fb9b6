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
"""The name of the items of knowledge that are outcomes."""

Condition = tuple[str, str]
"""A feature, and its value as JSON text."""
Conditions = frozenset[Condition]


def conditions(state: Mapping[str, Any]) -> Conditions:
    """A state as a set, so that states can be compared and intersected."""
    return frozenset((feature, canonical(plain(value)).decode()) for feature, value in state.items())


def is_set(condition: Condition) -> bool:
    """Whether the feature has a value other than false, null, zero or empty."""
    return condition[1] not in ("false", "null", "0", '""', "[]", "{}")


@stable_name("Outcome")
class ActionOutcome(BaseModel, frozen=True):
    """The result of trying one action in one state."""

    action: str
    before: dict[str, Any]
    """The state in which it was tried."""
    result: Literal["done", "refused", "harmed"]
    changes: dict[str, Any] = {}
    """The features that differed afterwards, with their new values."""

    def item(self, by: str) -> Item:
        """As an item about the action in this state, so that only two results of one try can contradict each other."""
        about = f"{self.action} in {sha256(canonical(plain(self.before))).hexdigest()[:12]}"
        return Item(name=NAME, about=about, value=self.model_dump(), source="outcome", by=by)


def by_action(items: Mapping[str, Item]) -> dict[str, dict[str, ActionOutcome]]:
    """The outcomes among these items, by action and then by id."""
    found: dict[str, dict[str, ActionOutcome]] = defaultdict(dict)
    for id, item in sorted(items.items()):
        with suppress(ValidationError):  # anyone may tell an item of this name
            if item.source == "outcome":
                outcome = ActionOutcome.model_validate(item.value)
                found[outcome.action][id] = outcome
    return dict(sorted(found.items()))
