"""What each action needs and gives, computed from its outcomes alone.

An action is taken to need a conjunction of conditions. Its successes bound that from one side and its refusals from
the other (a version space), and a greedy cover picks a short conjunction between them to plan with.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from vouchline.processors.systems.agent.outcomes import ActionOutcome, Conditions, by_action, conditions, is_set
from vouchline.schemas.knowledge import Item
from vouchline.schemas.stable_names import stable_name

# The chances of a refusal where the outcomes leave it open. They are assumed, not calibrated.
LIKELY = 0.1
"""Where an action's `needs` hold, so that it is likely to work."""
DOUBTFUL = 0.5
"""Where they do not."""


@dataclass(frozen=True)
class ActionRule:
    """What the outcomes show of one action. With no outcome, every field is empty."""

    always: Conditions | None = None
    """What held before every success. None if there has been none."""
    gives: Conditions = frozenset()
    """What it has brought about, and what held after every success."""
    lacked: tuple[Conditions, ...] = ()
    """For each refusal, the part of `always` that was missing. The action needs at least one of each part."""
    refused: tuple[Conditions, ...] = ()
    """The states in which it was refused though nothing of `always` was missing."""
    harms: bool = False
    """Whether it has ever done harm."""

    @cached_property
    def needs(self) -> Conditions:
        """A few conditions that together explain all of `lacked`, chosen greedily. Plans use only these."""
        needs = set()
        unexplained = self.lacked
        while unexplained:
            counts = Counter(condition for lack in unexplained for condition in lack)
            _, _, best = max((count, is_set(condition), condition) for condition, count in counts.items())
            needs.add(best)
            unexplained = tuple(lack for lack in unexplained if best not in lack)
        return frozenset(needs)

    def risk(self, state: Conditions) -> float:
        """The chance of harm or a refusal in a state. 1 predicts failure, and `LIKELY` or less predicts success."""
        if self.harms or state in self.refused or any(map(state.isdisjoint, self.lacked)):
            return 1.0
        if self.always is None:
            return (len(self.refused) + 1) / (len(self.refused) + 2)  # Laplace's rule of succession
        if self.always <= state:
            return 0.0
        return LIKELY if self.needs <= state else DOUBTFUL

    def after(self, state: Conditions) -> Conditions:
        """The predicted state after it succeeds."""
        changed = {feature for feature, _ in self.gives}
        return self.gives.union((feature, value) for feature, value in state if feature not in changed)


def rule_from(outcomes: Mapping[str, ActionOutcome]) -> tuple[ActionRule, list[str]]:
    """The rule for one action's outcomes, and the ids of those that are enough to give the same rule."""
    if harms := [id for id, outcome in outcomes.items() if outcome.result == "harmed"]:
        return ActionRule(harms=True), harms[:1]
    rule, successes = _from_successes(outcomes)
    rule, refusals = _with_refusals(rule, outcomes)
    return rule, successes + refusals


def _from_successes(outcomes: Mapping[str, ActionOutcome]) -> tuple[ActionRule, list[str]]:
    """A rule with `always` and `gives`, and the ids of the successes that changed them."""
    ids = []
    always: Conditions | None = None
    always_after: Conditions = frozenset()
    changed: Conditions = frozenset()
    for id, outcome in outcomes.items():
        if outcome.result != "done":
            continue
        before, after = conditions(outcome.before), conditions(outcome.before | outcome.changes)
        if always is None:
            always, always_after = before, after
        elif always <= before and always_after <= after and after - before <= changed:
            continue
        always &= before
        always_after &= after
        changed |= after - before
        ids.append(id)
    return ActionRule(always, always_after & changed), ids


def _with_refusals(rule: ActionRule, outcomes: Mapping[str, ActionOutcome]) -> tuple[ActionRule, list[str]]:
    """The rule with `lacked` and `refused`, and the ids of the refusals that no other one explains."""
    always = rule.always or frozenset()
    states = {id: conditions(outcome.before) for id, outcome in outcomes.items() if outcome.result == "refused"}
    ids = []
    lacked: list[Conditions] = []
    refused: list[Conditions] = []
    for id in sorted(states, key=lambda id: len(always - states[id])):  # the less it lacked, the more it explains
        lack = always - states[id]
        if states[id] in refused or any(smaller <= lack for smaller in lacked):
            continue
        if lack:
            lacked.append(lack)
        else:
            refused.append(states[id])
        ids.append(id)
    return replace(rule, lacked=tuple(lacked), refused=tuple(refused)), ids


@stable_name("Model")
@dataclass(frozen=True)
class ActionModel:
    """What the outcomes show of the environment. `model[action]` is an `ActionRule`, even for an untried action."""

    rules: Mapping[str, ActionRule]
    rests_on: tuple[str, ...] = field(default=(), compare=False)
    """The ids of the outcomes that are enough to give these rules."""

    @classmethod
    def of(cls, items: Mapping[str, Item]) -> Self:
        """Learn it from the items that are outcomes, by id."""
        learned = {action: rule_from(outcomes) for action, outcomes in by_action(items).items()}
        rests_on = tuple(id for _, ids in learned.values() for id in ids)
        return cls({action: rule for action, (rule, _) in learned.items()}, rests_on)

    def __getitem__(self, action: str) -> ActionRule:
        return self.rules.get(action) or ActionRule()

    def packed(self) -> dict[str, Any]:
        """As compact JSON, since every step's trace holds it: each set of conditions is a hex mask over one table."""
        table = sorted(
            {
                condition
                for rule in self.rules.values()
                for held in (rule.always or (), rule.gives, *rule.lacked, *rule.refused)
                for condition in held
            }
        )
        bits = {condition: 1 << place for place, condition in enumerate(table)}

        def masks(sets: Iterable[Conditions | None]) -> str:
            return " ".join(f"{sum(bits[condition] for condition in held):x}" for held in sets if held is not None)

        rules = {
            action: [masks([rule.always]), masks([rule.gives]), masks(rule.lacked), masks(rule.refused), rule.harms]
            for action, rule in self.rules.items()
        }
        return {"conditions": [list(condition) for condition in table], "rules": rules}

    @classmethod
    def unpacked(cls, packed: Mapping[str, Any]) -> Self:
        """The rules that `packed` gave."""
        table = [(feature, value) for feature, value in packed["conditions"]]

        def sets(masks: str) -> tuple[Conditions, ...]:
            numbers = (int(mask, 16) for mask in masks.split())
            return tuple(frozenset(one for place, one in enumerate(table) if n >> place & 1) for n in numbers)

        return cls(
            {
                action: ActionRule(next(iter(sets(always)), None), sets(gives)[0], sets(lacked), sets(refused), harms)
                for action, (always, gives, lacked, refused, harms) in sorted(packed["rules"].items())
            }
        )
