"""What each action needs and gives, computed from its outcomes alone.

An action is taken to need a conjunction of conditions. Its successes bound that from one side and its refusals from
the other (a version space), and a greedy cover picks a short conjunction between them to plan with.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from vouchline.processors.systems.agent.outcomes import Conditions, Outcome, by_action, conditions, is_set
from vouchline.schemas.knowledge import Item
from vouchline.schemas.stable_names import stable_name

LIKELY, DOUBTFUL = 0.1, 0.5
"""The chances of a refusal where the outcomes leave it open. They are assumed, not calibrated."""


@dataclass(frozen=True)
class Rule:
    always: Conditions | None = None
    """What held before every success. None if there has been none."""
    gives: Conditions = frozenset()
    lacked: tuple[Conditions, ...] = ()
    """What of `always` was missing at a refusal, so that it needs at least one of each."""
    refused: tuple[Conditions, ...] = ()
    """The states of the refusals which that does not explain."""
    harms: bool = False

    @cached_property
    def needs(self) -> Conditions:
        needs, unexplained = set(), self.lacked
        while unexplained:
            counts = Counter(condition for lack in unexplained for condition in lack)
            needs.add(best := max((count, is_set(one), one) for one, count in counts.items())[2])
            unexplained = tuple(lack for lack in unexplained if best not in lack)
        return frozenset(needs)

    def risk(self, state: Conditions) -> float:
        """The chance of harm or a refusal. At 1 that is predicted, and up to LIKELY success is."""
        if self.harms or state in self.refused or any(map(state.isdisjoint, self.lacked)):
            return 1.0
        if self.always is None:
            return (len(self.refused) + 1) / (len(self.refused) + 2)
        return 0.0 if self.always <= state else LIKELY if self.needs <= state else DOUBTFUL

    def after(self, state: Conditions) -> Conditions:
        changed = {feature for feature, _ in self.gives}
        return self.gives.union(one for one in state if one[0] not in changed)


def rule_from(outcomes: Mapping[str, Outcome]) -> tuple[Rule, list[str]]:
    """With the ids of the outcomes that it rests on, which alone give the same rule."""
    if harms := [id for id, outcome in outcomes.items() if outcome.result == "harmed"]:
        return Rule(harms=True), harms[:1]
    ids: list[str] = []
    always: Conditions | None = None
    left: Conditions = frozenset()
    changed: Conditions = frozenset()
    for id, one in outcomes.items():
        if one.result == "done":
            before, after = conditions(one.before), conditions(one.before | one.changes)
            new = (before, after) if always is None else (always & before, left & after)
            if new != (always, left) or not after - before <= changed:
                (always, left), changed = new, changed | (after - before)
                ids.append(id)
    refusals = {id: conditions(one.before) for id, one in outcomes.items() if one.result == "refused"}
    lacked: list[Conditions] = []
    refused: list[Conditions] = []
    for id, state in sorted(refusals.items(), key=lambda refusal: len((always or frozenset()) - refusal[1])):
        lack = (always or frozenset()) - state
        if state not in refused and not any(less <= lack for less in lacked):
            (lacked if lack else refused).append(lack or state)
            ids.append(id)
    return Rule(always, left & changed, tuple(lacked), tuple(refused)), ids


@stable_name("Model")
@dataclass(frozen=True)
class Model:
    rules: Mapping[str, Rule]
    rests_on: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, items: Mapping[str, Item]) -> Self:
        learned = {action: rule_from(outcomes) for action, outcomes in by_action(items).items()}
        rests_on = tuple(id for _, ids in learned.values() for id in ids)
        return cls({action: rule for action, (rule, _) in learned.items()}, rests_on)

    def __getitem__(self, action: str) -> Rule:
        return self.rules.get(action) or Rule()

    def packed(self) -> dict[str, Any]:
        """Every step's trace holds this, so each set of conditions is a mask, in hex, over one table of them."""
        sets = {action: [r.always, r.gives, *r.lacked, *r.refused] for action, r in self.rules.items()}
        table = sorted({one for listed in sets.values() for held in listed for one in held or ()})
        bits = {one: 1 << place for place, one in enumerate(table)}

        def masks(listed: Iterable[Conditions | None]) -> str:
            return " ".join(f"{sum(bits[one] for one in held):x}" for held in listed if held is not None)

        rules = {
            action: [masks([r.always]), masks([r.gives]), masks(r.lacked), masks(r.refused), r.harms]
            for action, r in self.rules.items()
        }
        return {"conditions": [list(one) for one in table], "rules": rules}

    @classmethod
    def unpacked(cls, packed: Mapping[str, Any]) -> Self:
        table = [(feature, value) for feature, value in packed["conditions"]]

        def sets(masks: str) -> tuple[Conditions, ...]:
            numbers = (int(mask, 16) for mask in masks.split())
            return tuple(frozenset(one for place, one in enumerate(table) if n >> place & 1) for n in numbers)

        return cls(
            {
                action: Rule(next(iter(sets(always)), None), sets(gives)[0], sets(lacked), sets(refused), harms)
                for action, (always, gives, lacked, refused, harms) in sorted(packed["rules"].items())
            }
        )
