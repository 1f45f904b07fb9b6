"""Chooses the most valuable set of items under linear limits.

The problem holds only numbers, never program text, so clingo can safely run in this process.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_CONFLICTS = 50_000  # a bound on the search that does not depend on the machine's speed


class Limit(NamedTuple):
    """A linear constraint on the chosen items. Any of its numbers may be negative."""

    uses: Mapping[int, int]
    """How much each item uses, by its index."""
    most: int
    """The most that the chosen items may use together."""


def one_of(items: Iterable[int]) -> list[Limit]:
    """The limits under which exactly one of the items is chosen."""
    uses = dict.fromkeys(items, 1)
    return [Limit(uses, 1), Limit(dict.fromkeys(uses, -1), -1)]


def choose(worths: Sequence[int], limits: Iterable[Limit], seconds: float = 5) -> set[int] | None:
    """Return the indexes of the most valuable set of items that was found in time, or None if none was found."""
    import clingo  # only an app that needs it pays for it

    control = clingo.Control([f"--solve-limit={_CONFLICTS}", "--opt-strategy=usc,oll,7"])
    chosen: list[set[int]] = []  # each better than the one before
    with control.backend() as backend:
        atoms = [backend.add_atom() for _ in worths]
        backend.add_rule(atoms, choice=True)
        for uses, most in limits:
            # Weights must be positive, so a negative amount is charged for not choosing the item.
            weighed = [(atoms[item] if amount > 0 else -atoms[item], abs(amount)) for item, amount in uses.items()]
            backend.add_weight_rule([], most + 1 - sum(min(amount, 0) for amount in uses.values()), weighed)
        backend.add_minimize(0, [(-atom, worth) for atom, worth in zip(atoms, worths, strict=True)])

    def keep(model: clingo.Model) -> None:
        chosen.append({item for item, atom in enumerate(atoms) if model.is_true(atom)})

    with control.solve(on_model=keep, async_=True) as search:
        search.wait(seconds)
    return chosen[-1] if chosen else None
