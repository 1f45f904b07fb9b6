"""Which ONNX models an app runs, and for what."""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.documents.spans import SpanModel
from vouchline.processors.learning.question_model import task_of
from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.processors.models.hub import Network

_DEEPEST = 8


class Use(NamedTuple):
    by: str
    holder: Any
    """The decider, extractor or encoder that runs it."""
    network: Network


def by_source(uses: list[Use]) -> dict[str, list[Use]]:
    found: dict[str, list[Use]] = {}
    for use in uses:
        found.setdefault(use.network.source, []).append(use)
    return found


def defaults() -> list[Use]:
    holders: dict[str, Any] = {
        "Head and Retriever": SentenceEncoder(DEFAULT_ENCODER),
        "CrossEncoder": CrossEncoder(),
        "SpanModel": SpanModel(),
    }
    return [Use(f"default of {by}", holder, holder._network) for by, holder in holders.items()]


def named(app: str | None, sources: list[str]) -> list[Use]:
    users: list[tuple[str, Any]] = []
    wordless = set[str]()  # a Head holds an encoder even where it has no text to give it
    if app:
        plan = compiled(load_app(app)).plan
        users += [(name, extraction.chain) for name, extraction in plan.extractions.items()]
        users += [(one.name, (one.learning.using, one.learning.slow)) for one in plan.learned]
        wordless = {one.name for one in plan.learned if "text" not in task_of(one).inputs.values()}
    found = [use for name, user in users for use in _within(name, user, None, set(), 0)]
    found = [use for use in found if not (use.by in wordless and isinstance(use.holder, SentenceEncoder))]
    return found + [Use("", None, Network(source)) for source in sources]


def _within(by: str, thing: Any, holder: Any, seen: set[int], depth: int) -> Iterator[Use]:
    """Found by looking, so that ensembles and a user's own deciders need declare nothing."""
    if isinstance(thing, Network):
        yield Use(by, holder, thing)
    elif depth < _DEEPEST and id(thing) not in seen and not isinstance(thing, type | ModuleType | App):
        seen.add(id(thing))
        if isinstance(thing, list | tuple | Mapping):
            parts = thing.values() if isinstance(thing, Mapping) else thing
        else:
            parts, holder = getattr(thing, "__dict__", {}).values(), thing
        for part in list(parts):
            yield from _within(by, part, holder, seen, depth + 1)
