"""Answers with no examples, by asking a cross-encoder how well each option's meaning fits the row.

Zero-shot classification as entailment: Yin, Hay and Roth, 2019.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import scipy

from vouchline.processors.models.hub import Floats, Network
from vouchline.processors.models.text_windows import (
    LONGEST_TEXT,
    declined,
    disagreement,
    likely,
    too_long,
    what_was_read,
    windows_of,
)
from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError

_MAX_CHARACTERS_READ = 64_000  # of one long text, which is read once for each hypothesis


class CrossEncoder:
    """A decider that needs no examples: it asks how well each option's meaning follows from the row's text.

    This is zero-shot classification as entailment (Yin, Hay and Roth, 2019). The model runs once for each option of
    each row. A text over 256 tokens is read whole, in windows, and gets no answer if those disagree or it is too long.
    For a yes/no question the hypothesis is the question's `about`, which works best as a statement.

    Args:
        model: A hub name, or a folder with `model.onnx` and `tokenizer.json`. It is a natural language inference
            (NLI) model, or a reranker that gives one logit. It is loaded on first use.
        hypothesis: The sentence that is tested for each option, with `{}` where the option's meaning goes.

    Raises:
        CatalogError: `model` is not a name or path, or `hypothesis` has no `{}`.
    """

    def __init__(
        self, model: str | os.PathLike[str] = "cross-encoder/nli-MiniLM2-L6-H768", hypothesis: str = "This is about {}."
    ) -> None:
        if not isinstance(model, str | os.PathLike) or not model:
            raise CatalogError(f"CrossEncoder has model={model!r}; give a folder or the name of a hub model")
        if not isinstance(hypothesis, str) or "{}" not in hypothesis:
            raise CatalogError(f"CrossEncoder has hypothesis={hypothesis!r}; put {{}} where an option's meaning goes")
        self.hypothesis = hypothesis
        self._network = Network(model)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the model's files and the hypothesis. Reading it downloads the model if it is not on disk."""
        return fingerprint_of("cross-encoder", self._network.fingerprint, self._entailment_index, self.hypothesis)

    def warm(self) -> None:
        """Load the model and run it once, so that the first case is not slow.

        Raises:
            CatalogError: The model cannot be loaded, or is not a cross-encoder.
            Unavailable: The model is not on disk and cannot be downloaded.
        """
        self._log_odds(self._network.run([("warm", "up")])[0])

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose, for each row, the option whose hypothesis its text supports best.

        Returns:
            One proposal per row. It has a `failure` if the row has no text, its windows disagree or the question has no
            options.
        """
        if not task.options:
            return [Proposal(failure=Objection("declined", "the question has no options to choose from"))] * len(rows)
        hypotheses = self._hypotheses(task)
        texts = [_text(task, row) for row in rows]
        long = {text for text in set(texts) if text and not self._fits(hypotheses, text)}
        odds = self._odds(task, [text for text in texts if text and text not in long], hypotheses)
        proposals = {text: _choose(task, own) for text, own in odds.items()}
        proposals |= {text: self._propose_long(task, text, hypotheses) for text in long}
        return [proposals[text] if text else declined("there is no text to read") for text in texts]

    def _fits(self, hypotheses: Sequence[str], text: str) -> bool:
        return all(self._network.fits(text, hypothesis) for hypothesis in hypotheses)

    def _odds(self, task: Task, texts: Sequence[str], hypotheses: Sequence[str]) -> dict[str, list[float]]:
        """For each text, the log odds of each hypothesis."""
        known = {} if task.memo is None else task.memo.setdefault(self.fingerprint, {})
        pairs = dict.fromkeys((text, hypothesis) for text in texts for hypothesis in hypotheses)
        if unscored := [pair for pair in pairs if pair not in known]:
            known.update(zip(unscored, map(self._log_odds, self._network.run(unscored)), strict=True))
        return {text: [known[text, hypothesis] for hypothesis in hypotheses] for text in texts}

    def _propose_long(self, task: Task, text: str, hypotheses: Sequence[str]) -> Proposal:
        """The windows that support or clearly prefer an option must agree, and the least sure of them decides."""
        name = " and ".join(task.inputs)
        if len(text) > (limit := min(LONGEST_TEXT, _MAX_CHARACTERS_READ // len(hypotheses))):
            return too_long(name, text, limit)
        windows = windows_of(text, partial(self._fits, hypotheses))
        parts = {span: text[slice(*span)] for span in (*windows.pages, *windows.sentences)}
        odds = self._odds(task, list(parts.values()), hypotheses)
        support = {span: max(odds[part]) for span, part in parts.items()}
        proposals = {span: _choose(task, odds[part]) for span, part in parts.items()}
        best = max(support, key=support.__getitem__)
        sureness = {span: proposal.confidence or 0 for span, proposal in proposals.items()}
        counted = [span for span in parts if support[span] > 0 or sureness[span] >= likely(len(task.options))]
        for span in counted:
            if proposals[span].value != proposals[best].value:
                return disagreement(name, (best, proposals[best]), (span, proposals[span]))
        chosen = min([best, *counted], key=sureness.__getitem__)
        return replace(proposals[chosen], why=what_was_read(name, text, windows, chosen))

    def _hypotheses(self, task: Task) -> list[str]:
        """One hypothesis for each option, or a single one for a yes/no question."""
        if _is_yes_no(task):
            return [task.about or self.hypothesis.replace("{}", task.question.replace("_", " "))]
        return [self.hypothesis.replace("{}", task.meaning(option)) for option in task.options]

    @cached_property
    def _entailment_index(self) -> int | None:
        """The index of the "entailment" logit, according to the model's config.json."""
        try:
            labels = json.loads(self._network.file("config.json").read_bytes()).get("id2label", {})
            return next((int(at) for at, label in labels.items() if label.lower().startswith("entail")), None)
        except (CatalogError, ValueError, AttributeError):
            return None  # a reranker needs no labels; any other model is refused once its output is seen

    def _log_odds(self, logits: Floats) -> float:
        """The log odds that the hypothesis follows from the text, from the model's output for that pair."""
        if logits.size == 1:
            return float(logits.item())
        if logits.ndim != 1 or self._entailment_index is None or self._entailment_index >= logits.size:
            raise CatalogError(
                f"the model {self._network.source} is no cross-encoder; name one that gives a single logit, "
                "or whose config.json has an entailment label in id2label"
            )
        return float(logits[self._entailment_index] - np.logaddexp.reduce(np.delete(logits, self._entailment_index)))


def _is_yes_no(task: Task) -> bool:
    return len(task.options) == 2 and all(isinstance(option, bool) for option in task.options)


def _text(task: Task, row: Row) -> str:
    """A row as the model reads it: its only text, or a line of "name: value" for each input that it has."""
    given = {name: text for name in task.inputs if row.get(name) is not None and (text := str(row[name]).strip())}
    if list(task.inputs.values()) == ["text"]:
        return "".join(given.values())
    return "\n".join(f"{name.replace('_', ' ')}: {text}" for name, text in given.items())


def _choose(task: Task, odds: Sequence[float]) -> Proposal:
    """Turn the log odds of each hypothesis into a proposal."""
    expit = scipy.special.expit
    if _is_yes_no(task):
        return Proposal.best_of({False: float(expit(-odds[0])), True: float(expit(odds[0]))})
    # A softmax would make a single option certain, however badly it fits.
    probabilities = scipy.special.softmax(odds) if len(odds) > 1 else expit(odds)
    return Proposal.best_of(dict(zip(task.options, probabilities.tolist(), strict=True)))
