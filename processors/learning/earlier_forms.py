"""What a learned question was before its deciders were refined, since a model that was fitted then still suits it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.learning.deferral import Deferred


def with_earlier_forms(question: PlannedQuestion) -> Iterator[PlannedQuestion]:
    """The question itself, and then the question without `Tuned`, `Debiased` or both, in either of its deciders."""
    yield question
    # Only an app that learns pays for numpy.
    from vouchline.processors.models.debiased import Debiased
    from vouchline.processors.models.refinement import Refinement, without
    from vouchline.processors.models.tuned import Tuned

    learning = question.learning
    removals: list[tuple[type[Refinement], ...]] = [(), (Tuned,), (Debiased,), (Tuned, Debiased)]
    for from_using, from_slow in product(removals, removals if learning.slow else [()]):
        slow = without(from_slow, learning.slow) if learning.slow else None
        using = Deferred(slow) if slow and isinstance(learning.using, Deferred) else without(from_using, learning.using)
        yield replace(question, learns=replace(learning, using=using, slow=slow))
