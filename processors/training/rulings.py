"""A running app's labelled cases as examples. They are no fair sample, so they prove nothing.

People rule on the cases that the model left to them, and audit those that it answered. Neither kind, nor both
together, is drawn as the inputs are. So none may tune a risk, or calibrate or test a promise.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.training.examples import Example, Labelled, has_own_id, labelled
from vouchline.schemas.values import clip, dump, show

_HELD_OUT_ONE_IN = 5
_PROSE = 24  # characters; a shorter text is often written twice by chance


class Rulings(NamedTuple):
    """The cases with a ruling or an outcome."""

    examples: Sequence[Example]
    """The latest first."""
    left_out: Mapping[str, int]
    """By reason, how many labels are not among them."""

    def report(self) -> Iterator[str]:
        yield f"{len(self.examples):,} cases of the running app have a ruling or an outcome."
        yield from (f"  {count:,} other labels are left out, as {why}." for why, count in sorted(self.left_out.items()))

    def for_question(self, question: PlannedQuestion, files: Sequence[Example]) -> list[Labelled]:
        """Those to train on. One that is in the `files` too is left out, as it could be tested on what it taught."""
        known = {key for one in labelled(question, files) for key in _identities(question, one)}
        held_out = {case.id for case, _ in self.held_out(question, files)}
        usable = [one for one in labelled(question, self.examples) if one.case.id not in held_out]
        return [one for one in usable if known.isdisjoint(_identities(question, one))]

    def held_out(self, question: PlannedQuestion, files: Sequence[Example]) -> list[Example]:
        """Those on which to compare two models, where no file labels the question. Every fit holds out the same."""
        name = question.name
        if any(name in example.answers for example in files):
            return []
        return [
            Example(case, {name: answers[name]})
            for case, answers in self.examples
            if name in answers and crc32(case.id.encode()) % _HELD_OUT_ONE_IN == 0
        ]

    def report_on(self, question: PlannedQuestion, used: Sequence[Labelled], files: Sequence[Example]) -> Iterator[str]:
        given, held_out = sum(question.name in one.answers for one in self.examples), self.held_out(question, files)
        yield f"  {len(used):,} rulings and outcomes are used to train only, as they are no fair sample."
        if held_out:
            yield f"    {len(held_out):,} more are held out, to compare this model with another."
        if unused := given - len(used) - len(held_out):
            yield f"    {unused:,} more are in the files already, or do not reach the model."
        if question.learning.promise and not question.type.is_object:
            in_files = {dump(question.type.taught(answer)) for _, answer in labelled(question, files)}
            taught = (question.type.taught(answer) for _, answer in used)
            if new := sorted({show(answer) for answer in taught if dump(answer) not in in_files}):
                yield f"    No calibration example has {clip(', '.join(new))}, so nothing is proved of such cases."


def _identities(question: PlannedQuestion, example: Labelled) -> Iterator[bytes]:
    """An example is known again by its event's id, and by its row if that has prose."""
    case = example.case
    row = case.trace_values[question.rule.name]
    if has_own_id(case):
        yield dump(case.event_id)
    if any(isinstance(value, str) and len(value) >= _PROSE for value in row.values()):
        yield dump(row)
