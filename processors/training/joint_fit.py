"""Fitting a promise with `max_missed` or a weight: what the examples mean to its terms, and what is said of them."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import bdtrc

from vouchline.processors.cases.case import Case
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.risk.betting import Sample, Weights
from vouchline.processors.risk.bounds import calibration_cases_needed
from vouchline.processors.risk.gate import Promise
from vouchline.processors.risk.joint import Term, Weighed, size_of, weigh
from vouchline.processors.risk.joint_policies import JointTrials, Stakes
from vouchline.processors.risk.policies import Policy, Trial

if TYPE_CHECKING:
    from vouchline.processors.training.fit_question import Tried

_USUAL_WEIGHTS = 0.99  # the share of the examples that the default `max_weight` covers


def usual_max_weight(field: str, cases: Sequence[Case]) -> float:
    """The size that nearly all of these cases' amounts are within, rounded up to two digits."""
    sizes = [size for case in cases if (size := size_of(case.facts.get(field)))]
    usual = float(np.quantile(sizes, _USUAL_WEIGHTS, method="higher")) if sizes else 1.0
    unit = 10.0 ** (math.floor(math.log10(usual)) - 1)
    return float(f"{math.ceil(round(usual / unit, 9)) * unit:.2g}")


def weighed(term: Term, case: Case, max_weight: float) -> Weighed:
    return weigh(case.facts.get(term.weight), max_weight) if term.weight else Weighed(1.0, True)


def exposure_of(term: Term, record: ProposalRecord, risk: float, weight: float) -> float:
    return weight if "failure" in record else term.exposure(record["value"], record["scores"], risk, weight)


def joint_trials(terms: Sequence[Term], cases: Sequence["Tried"], max_weight: float) -> JointTrials:
    """A case whose answer a check forces counts for no term, as on the stream."""
    trials, stakes = [], []
    for tried in cases:
        weight, may_answer = weighed(terms[0], tried.case, max_weight)
        trials.append(tried.trial if may_answer else Trial(math.inf, tried.trial.wrong, unweighable(terms[0])))
        weights = [weight if term.is_about(tried.answer) and not tried.forced else 0.0 for term in terms]
        stakes.append(Stakes(weights, [exposure_of(term, tried.record, tried.risk, weight) for term in terms]))
    return JointTrials(terms, trials, stakes)


def unweighable(term: Term) -> str:
    """The slice of the cases that are left to a person for their amount."""
    return f"{term.weight} too large or missing"


def outcomes(terms: Sequence[Term], trials: JointTrials, policy: Policy) -> Iterator[str]:
    """For each term, how the policy did on these cases."""
    answered, wrong = trials.outcome(policy)
    for term in terms:
        weights = trials.counted(term, answered)
        share, count = weights @ wrong / weights.sum(), np.count_nonzero(weights)
        cases = {"max_error": "answers", "max_risk": "cases", "max_missed": f"cases of {term.answer!r}"}[term.kind]
        among = f"the {term.weight} of {count:,} {cases}" if term.weight else f"{count:,} {cases}"
        yield f"{term}: the mistakes are {share:.1%} of {among}."


def shortages(terms: Sequence[Term], trials: JointTrials, max_weight: float) -> Iterator[str]:
    """For each term that no model could be certified for on these cases, what it lacks."""
    for term in terms:
        has, needed = trials.weights[term.name].sum(), calibration_cases_needed(Promise("max_error", term.limit))
        of_class = f" of {term.answer!r}" if term.kind == "max_missed" else ""
        needs = f"even a model that never errs needs {needed:,}"
        count = np.count_nonzero(trials.weights[term.name])
        if count < needed:
            yield f"{term}: there are {count:,}{of_class} to calibrate on, and {needs}."
        elif has < needed:
            weighs = f"weigh {has:,.1f} times the max_weight of {max_weight:,.12g}"
            yield f"{term}: the cases{of_class} to calibrate on {weighs}, and {needs}. A lower max_weight= helps."


def is_broken(term: Term, cases: Sequence[tuple[float, bool]], significance: float) -> bool:
    """Whether the cases that count for the term show that it does not hold. Each is a weight, and if it is wrong."""
    if not term.weight:
        wrong = sum(is_wrong for _, is_wrong in cases)
        return wrong > 0 and bool(bdtrc(wrong - 1, len(cases), term.limit) < significance)
    sample = Sample()
    for weight, is_wrong in cases:
        one = Weights(weight, weight**2)
        sample = sample.plus(Sample(wrong=one) if is_wrong else Sample(others=one))
    return sample.evidence_over(term.limit) > -math.log(significance)
