"""Facts that an app reads from its knowledge. Each is a recorded lookup of the items, and a fact made of those."""

from collections.abc import Callable
from typing import Any, get_origin

from vouchline.processors.catalog.parts import made_part
from vouchline.processors.introspection.type_hints import NONE, ValueType, members
from vouchline.processors.knowledge.store import Knowledge
from vouchline.schemas.errors import Abstain
from vouchline.schemas.knowledge import ANY
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import canonical, plain, show

SUFFIX = "_known"
Known = dict[str, dict[str, Any]]
"""By id, each item's `name`, `value`, `source` and `by`."""


def lookup(knowledge: Knowledge, fact: str, name: str | None, about: str | None, kind: str) -> Callable[..., Known]:
    @stable_name("lookup.<locals>.known")
    def known(*subject: Any) -> Known:
        named = [one for one in (*map(plain, subject), ANY if kind == "gate" else None) if one is not None]
        items = [item for one in (named if subject else [None]) for item in knowledge.items(name, one, kind).items()]
        return {
            id: {"name": item.name, "value": item.value, "source": item.source, "by": item.by} for id, item in items
        }

    return made_part(known, fact + SUFFIX, filter(None, [about]), name, kind)


def valued(fact: str, hint: Any) -> Callable[..., Any]:
    """A list takes every value. Anything else takes the one on which all sources agree."""
    kind, many = ValueType(hint), get_origin(hint) is list

    @stable_name("valued.<locals>.value")
    def value(known: Known) -> Any:
        said = {canonical(item["value"]): item for item in known.values()}
        if not many and len(said) > 1:
            sides = (f"{show(item['value'])} by {item['by']}" for item in said.values())
            raise Abstain(f"its sources contradict one another: {' and '.join(sides)}")
        if not (many or said or NONE in members(hint)):
            raise Abstain("nothing is known of it")
        values = [said[key]["value"] for key in sorted(said)]
        try:
            return kind.restore(values if many else next(iter(values), None))
        except ValueError:
            raise Abstain(f"what is known of it, {show(values)}, is of another type") from None

    value.__annotations__ = {"return": hint}
    return made_part(value, fact, [fact + SUFFIX])
