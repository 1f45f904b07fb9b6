"""Completing a typed answer from the classes that a learned text question knows."""

from collections.abc import Iterable
from difflib import get_close_matches

from vouchline.schemas.values import show
from vouchline.serving.backend.known_classes import spelling
from vouchline.serving.backend.protocol import Backend, NotFound
from vouchline.serving.backend.scratch import JsonRecord
from vouchline.serving.service import Service

_ALIKE = 0.75  # the share of their letters that a class and its misspelling have in common


def known_answers(service: Service, name: str, typed: str, limit: int) -> JsonRecord:
    """The classes that start with `typed`, then those that contain it, then those that it may be a misspelling of."""
    backend, question = _owner(service, name)
    problem = backend.on_demand.read_classes()
    classes = backend.on_demand.classes.of(question)
    begun, spelt = spelling(typed), {one: spelling(one) for one in classes}
    found = sorted((one for one in classes if begun in spelt[one]), key=lambda one: not spelt[one].startswith(begun))
    for near in get_close_matches(begun, set(spelt.values()), cutoff=_ALIKE) if begun else ():
        found += [one for one in classes if spelt[one] == near and begun not in near]
    return {
        "question": question,
        "known": len(classes),
        "complete": problem is None,
        "answers": [{"value": one, "taught": classes[one]} for one in found[:limit]],
        "same": same_class(classes, typed),
    }


def same_class(classes: Iterable[str], typed: str) -> str | None:
    """`typed` if that is a class, or else the first class of which it is only another spelling."""
    alike = [one for one in classes if spelling(one) == spelling(typed)]
    return typed if typed in alike else next(iter(alike), None)


def _owner(service: Service, name: str) -> tuple[Backend, str]:
    for backend in service.reviewed:
        if (question := backend.app.plan.renames.question(name)) in backend.on_demand.classes.questions:
            return backend, question
    raise NotFound(f"there is no learned text question {show(name)}")
