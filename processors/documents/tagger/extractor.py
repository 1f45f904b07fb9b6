"""An extractor that learns a short span from a few dozen labelled texts."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256

import numpy as np

from vouchline.processors.documents.tagger.candidates import PASSAGE, Candidates, candidates, sums
from vouchline.processors.documents.tagger.features import Array, Tokens
from vouchline.processors.protocols.decider import Objection, State, fingerprint_of
from vouchline.processors.protocols.extractor import UNTRAINED, Marked, Reading, Wanted
from vouchline.processors.quoting.grounding import is_whole
from vouchline.schemas.quotes import Quote, Span

_VERSION = 1
"""Of the features. A state is of no use with others."""
_LONGEST = 100
_KEPT = 50


class Tagger:
    """Scores every span of the wanted type by its words, shape, neighbours and place.

    See docs/reference/extractors.md.
    """

    fingerprint = fingerprint_of("tagger", _VERSION)

    def extract(self, wanted: Wanted, text: str) -> Reading:
        return UNTRAINED

    def train(self, wanted: Wanted, examples: Sequence[Marked]) -> State:
        from vouchline.processors.documents.tagger.training import fitted

        sizes = [len(Tokens(answer, 0, len(answer)).texts) for one in examples for answer in one.answers]
        longest = min(max(sizes, default=0) * 5 // 4 + 2, _LONGEST)
        optional = not all(example.answers for example in examples)
        return {"version": _VERSION, "longest": longest, "optional": optional, **fitted(wanted, examples, longest)}

    def restore(self, wanted: Wanted, state: State) -> "Tagger | _Trained":
        return _Trained(state) if state.get("version") == _VERSION else Tagger()


class _Trained:
    def __init__(self, state: State) -> None:
        self._state = state

    @cached_property
    def fingerprint(self) -> str:
        parts = sorted(self._state.items())
        return fingerprint_of(
            "tagger", [(name, sha256(np.asarray(part).tobytes()).hexdigest()) for name, part in parts]
        )

    def extract(self, wanted: Wanted, text: str) -> Reading:
        if "keys" not in self._state:
            return _declined(f"no label of {wanted.name} was found in its text; fit it on labels that quote the text")
        best, total = self._best(wanted, text)
        shares = Counter[int]()
        for score, value, _ in best:
            shares[value] += np.exp(score - total)
        value, share = shares.most_common(1)[0] if best else (0, 0.0)
        if self._state["optional"] and (none := np.exp(-total)) >= share:
            return Reading(None, _rounded(none))
        if not best:
            return _declined(f"the text has nothing that could be {wanted.name}, and every example stated it")
        quote = Quote[object].at(text, *next(span for _, one, span in best if one == value))
        try:
            wanted.parse(quote.text)
        except ValueError as error:
            return Reading(failure=Objection("unreadable", str(error)))
        return Reading(quote, _rounded(share))

    def _best(self, wanted: Wanted, text: str) -> tuple[list[tuple[float, int, Span]], float]:
        """The likeliest candidates in order, and the log of the sum over all. "None of them" scores 0."""
        best, total = [], 0.0
        for start in range(0, len(text), PASSAGE):
            if found := candidates(wanted, text, start, self._state["longest"]):
                scores = self._scores(found)
                total = np.logaddexp(total, scores.max() + np.log(np.exp(scores - scores.max()).sum()))
                likely = np.flatnonzero(scores > scores.max() - 12)
                for at in likely[np.argsort(-scores[likely], kind="stable")[:_KEPT]]:
                    if is_whole(text, *(span := found.span(at))):
                        best.append((scores[at], int(found.value[at]), span))
        return sorted(best, key=lambda one: -one[0]), total

    def _scores(self, found: Candidates) -> Array:
        state = self._state
        opens, closes, pooled = _weighed(state["keys"], state["weights"], [*found.tokens.columns(found.places)]).T
        own = _weighed(state["own_keys"], state["own"][:, None], found.columns)[:, 0]
        pool = found.weight * sums(pooled, *found.pool)
        return np.asarray(opens[found.first] + closes[found.last] + pool + own - state["none"])


def _weighed(keys: Array, weights: Array, columns: list[Array]) -> Array:
    table = np.stack(columns)
    at = keys.searchsorted(table) % len(keys)
    return np.asarray((weights[at] * (keys[at] == table)[..., None]).sum(0, dtype=float))


def _rounded(share: float) -> float:
    return min(round(float(share), 6), 1.0)


def _declined(why: str) -> Reading:
    return Reading(failure=Objection("declined", why))
