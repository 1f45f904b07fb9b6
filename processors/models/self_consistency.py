"""Several samples of one generating model, taken only where enough of them agree."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from vouchline.processors.introspection.fingerprint import Fingerprints
from vouchline.processors.models.ensembles import Ensemble
from vouchline.processors.protocols.decider import Decider, Objection, Proposal
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import dump


class Agreement(Ensemble):
    """Asks `decider` up to `samples` times, until `need` answers are the same under `key`. By default, a majority."""

    _kind = "agreement"

    def __init__(
        self, decider: Decider, samples: int = 3, need: int | None = None, key: Callable[[Any], Hashable] = dump
    ) -> None:
        need = samples // 2 + 1 if need is None and type(samples) is int else need
        if not (type(samples) is type(need) is int and need and 0 < need <= samples <= 25 and callable(key)):
            raise CatalogError("Agreement takes up to 25 samples=, a need= of at most as many, and a function as key=")
        if getattr(getattr(decider, "chat", None), "temperature", None) == 0:
            raise CatalogError("at temperature 0 a model's samples agree by themselves; give the LLM a temperature=")
        known = Fingerprints(filter(inspect.isfunction, [key])).of("Agreement", key)
        super().__init__([decider] * samples, need, known)
        self._need, self._key = need, key

    def _largest(self, parts: Sequence[Proposal]) -> list[Proposal]:
        alike: dict[Hashable, list[Proposal]] = {}
        for part in parts:
            if part.failure is None:
                alike.setdefault(self._key(part.value), []).append(part)
        return max(alike.values(), key=len, default=[])

    def _settled(self, parts: Sequence[Proposal]) -> bool:
        agreeing = len(self._largest(parts))
        return agreeing >= self._need or agreeing + len(self.members) - len(parts) < self._need

    def _answer(self, parts: Sequence[Proposal]) -> Proposal:
        agreeing = self._largest(parts)
        said = f"{len(agreeing)} of {len(parts)} samples agree"
        if len(agreeing) < self._need:
            return Proposal(failure=Objection("declined", f"{said}, and {self._need} must"))
        return replace(agreeing[0], confidence=len(agreeing) / len(parts), scores={}, why=said, by="")
