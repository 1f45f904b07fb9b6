"""Answers with no examples, by asking a cross-encoder how well each option's meaning fits the row.

Zero-shot classification as entailment: Yin, Hay and Roth, 2019.
"""

import json
import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from vouchline.processors.models.hub import Floats, Network
from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError


class CrossEncoder:
    """`model` is an NLI model or a reranker with one logit. It runs once for each option of each row.

    The hypothesis of a yes/no question is its `about`, which does best as a statement.
    """

    def __init__(
        self, model: str | os.PathLike[str] = "cross-encoder/nli-MiniLM2-L6-H768", hypothesis: str = "This is about {}."
    ) -> None:
        if not isinstance(model, str | os.PathLike) or not model:
            raise CatalogError(f"CrossEncoder has model={model!r}; give a folder or the name of a hub model")
        if not isinstance(hypothesis, str) or "{}" not in hypothesis:
            raise CatalogError(f"CrossEncoder has hypothesis={hypothesis!r}; put {{}} where an option's meaning goes")
        self.hypothesis, self._network = hypothesis, Network(model)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of("cross-encoder", self._network.fingerprint, self._entailment, self.hypothesis)

    def warm(self) -> None:
        self._log_odds(self._network.run([("warm", "up")])[0])

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        if not task.options:
            return [Proposal(failure=Objection("declined", "the question has no options to choose from"))] * len(rows)
        claims, texts = self._claims(task), [_text(task, row) for row in rows]
        odds = {} if task.memo is None else task.memo.setdefault(self.fingerprint, {})
        new = list(
            dict.fromkeys((text, claim) for text in texts if text for claim in claims if (text, claim) not in odds)
        )
        if new:
            odds.update(zip(new, map(self._log_odds, self._network.run(new)), strict=True))
        empty = Proposal(failure=Objection("declined", "there is no text to read"))
        return [_choose(task, [odds[text, claim] for claim in claims]) if text else empty for text in texts]

    def _claims(self, task: Task) -> list[str]:
        if _is_yes_no(task):
            return [task.about or self.hypothesis.replace("{}", task.question.replace("_", " "))]
        return [self.hypothesis.replace("{}", task.meaning(option)) for option in task.options]

    @cached_property
    def _entailment(self) -> int | None:
        try:
            labels = json.loads(self._network.file("config.json").read_bytes()).get("id2label", {})
            return next((int(at) for at, label in labels.items() if label.lower().startswith("entail")), None)
        except (CatalogError, ValueError, AttributeError):
            return None  # a reranker needs no labels; any other model is refused once its output is seen

    def _log_odds(self, logits: Floats) -> float:
        if logits.size == 1:
            return float(logits.item())
        if logits.ndim != 1 or self._entailment is None or self._entailment >= logits.size:
            raise CatalogError(
                f"the model {self._network.source} is no cross-encoder; name one that gives a single logit, "
                "or whose config.json has an entailment label in id2label"
            )
        return float(logits[self._entailment] - np.logaddexp.reduce(np.delete(logits, self._entailment)))


def _is_yes_no(task: Task) -> bool:
    return len(task.options) == 2 and all(isinstance(option, bool) for option in task.options)


def _text(task: Task, row: Row) -> str:
    given = {name: text for name in task.inputs if row.get(name) is not None and (text := str(row[name]).strip())}
    if list(task.inputs.values()) == ["text"]:
        return "".join(given.values())
    return "\n".join(f"{name.replace('_', ' ')}: {text}" for name, text in given.items())


def _choose(task: Task, odds: Sequence[float]) -> Proposal:
    expit, softmax = scipy.special.expit, scipy.special.softmax
    if _is_yes_no(task):
        return Proposal.best_of({False: float(expit(-odds[0])), True: float(expit(odds[0]))})
    shares = softmax(odds) if len(odds) > 1 else expit(odds)  # a lone option is not certain for want of rivals
    return Proposal.best_of(dict(zip(task.options, shares.tolist(), strict=True)))
