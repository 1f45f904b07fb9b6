"""The best choice of items under linear limits. It is made of numbers alone, so clingo runs in this process."""

from collections.abc import Iterable, Mapping, Sequence

Limit = tuple[Mapping[int, int], int]
"""What each item uses, which may be negative, and the most that the chosen may use together."""

_CONFLICTS = 50_000  # a bound that does not depend on the machine's speed


def one_of(items: Iterable[int]) -> list[Limit]:
    uses = dict.fromkeys(items, 1)
    return [(uses, 1), (dict.fromkeys(uses, -1), -1)]


def choose(worths: Sequence[int], limits: Iterable[Limit], seconds: float = 5) -> set[int] | None:
    """The items of the highest total worth that was found, if any choice was."""
    import clingo  # only an app that needs it pays for it

    control, chosen = clingo.Control([f"--solve-limit={_CONFLICTS}", "--opt-strategy=usc,oll,7"]), list[set[int]]()
    with control.backend() as backend:
        atoms = [backend.add_atom() for _ in worths]
        backend.add_rule(atoms, choice=True)
        for uses, most in limits:
            weighed = [(atoms[item] if amount > 0 else -atoms[item], abs(amount)) for item, amount in uses.items()]
            backend.add_weight_rule([], most + 1 - sum(min(amount, 0) for amount in uses.values()), weighed)
        backend.add_minimize(0, [(-atom, worth) for atom, worth in zip(atoms, worths, strict=True)])

    def keep(model: clingo.Model) -> None:
        chosen.append({item for item, atom in enumerate(atoms) if model.is_true(atom)})

    with control.solve(on_model=keep, async_=True) as search:
        search.wait(seconds)
    return chosen[-1] if chosen else None
