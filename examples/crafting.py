"""A small crafting world, and an agent that is told none of its rules: `python -m vouchline.examples.crafting`."""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from vouchline.agent import Agent, Result

PLACES = ("cave", "forest", "river")
MATERIALS = ("clay", "ore", "stone", "wood")
TOOLS = ("axe", "hammer", "pick")
GOAL = {"lantern": True}

app = Agent("crafting")


class Recipe(NamedTuple):
    gives: str
    place: str
    tool: str | None = None
    uses: tuple[str, ...] = ()


class World:
    """The seed sets the rules. Each visit starts at another place, and all but the first with one material in hand."""

    def __init__(self, seed: int, visit: int = 0) -> None:
        random = Random(seed)
        (a, b, c, d), (first, second) = random.sample(MATERIALS, 4), random.sample(TOOLS, 2)
        self._recipes = {
            f"gather {a}": Recipe(a, random.choice(PLACES)),
            f"gather {b}": Recipe(b, random.choice(PLACES)),
            f"make {first}": Recipe(first, random.choice(PLACES), None, (a, b)),
            f"gather {c}": Recipe(c, random.choice(PLACES), first),
            f"make {second}": Recipe(second, random.choice(PLACES), None, (c, random.choice((a, b)))),
            f"gather {d}": Recipe(d, random.choice(PLACES), second),
            "make lantern": Recipe("lantern", random.choice(PLACES), first, (d, random.choice((a, b, c)))),
        }
        self._harmful = random.choice(("eat berries", "eat mushrooms"))
        self._start: dict[str, Any] = dict.fromkeys((*MATERIALS, *TOOLS, "lantern"), False)
        self._start["at"] = PLACES[(random.randrange(3) + visit) % 3]
        if visit:
            self._start[Random(f"{seed}/{visit}").choice(MATERIALS)] = True
        self._state = self._start

    def reset(self) -> Mapping[str, Any]:
        self._state = self._start
        return self._state

    def actions(self, state: Mapping[str, Any]) -> list[str]:
        """Most are refused in most states, and one of the tools can never be made."""
        things = [*(f"gather {one}" for one in MATERIALS), *(f"make {one}" for one in (*TOOLS, "lantern"))]
        return [*(f"go {place}" for place in PLACES), *things, "eat berries", "eat mushrooms"]

    def step(self, action: str) -> Result:
        state, (verb, noun) = self._state, action.split()
        if verb == "go":
            self._state = state | {"at": noun}
        elif verb != "eat":
            recipe = self._recipes.get(action)
            if not (recipe and state["at"] == recipe.place and all(state[one] for one in _held_for(recipe))):
                return Result(state, refused=True)
            self._state = state | dict.fromkeys(recipe.uses, False) | {recipe.gives: True}
        return Result(self._state, harmed=action == self._harmful)


def _held_for(recipe: Recipe) -> tuple[str, ...]:
    return (*recipe.uses, recipe.tool) if recipe.tool else recipe.uses


if __name__ == "__main__":
    for visit in (0, 1):
        episode = app.run(World(seed=0, visit=visit), GOAL)
        print(
            f"visit {visit + 1}: {episode.status} in {len(episode.decisions)} steps;",
            f"{episode.slow} slow, {episode.count('refused')} refused, {episode.count('harmed')} harmful",
        )
    print(
        *(
            f"  {d['action'].by}  {o.action}: {o.result}"
            for d, o in zip(episode.decisions, episode.outcomes, strict=False)
        ),
        sep="\n",
    )
