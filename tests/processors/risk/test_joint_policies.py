"""Seeded simulations of each bound: how often a certified policy breaks its term, against the stated 5%."""

import numpy as np
import pytest
from scipy.stats import beta

from tests.processors.learning.payments import draws
from vouchline.processors.risk.betting import Sample, Weights
from vouchline.processors.risk.joint import Term
from vouchline.processors.risk.joint_policies import JointTrials, choose_jointly, is_proved

MAX_WEIGHT = 100
MISSED = Term("max_missed", 0.3, True)


def trials(terms, count, seed, slow=False):
    """The model does not know that it errs more on large amounts: a fraud's is doubled if the model misses it."""
    chance, amount, fraud = draws(count, seed, rate=0.1)
    answer, risk = chance > 0.5, np.minimum(chance, 1 - chance)
    amount = np.where(fraud & ~answer, 2 * amount, amount)
    second = fraud != (np.random.default_rng([seed, 1]).random(count) < 0.1)
    made = JointTrials(terms, [], [])
    may_answer = amount <= MAX_WEIGHT if terms[0].weight else np.ones(count, bool)
    made.risk, made.wrong, made.slice = np.where(may_answer, risk, np.inf), answer != fraud, np.full(count, "unsure")
    made.slow_answered, made.slow_wrong, made.agreed = may_answer & slow, second != fraud, second == answer
    for term in terms:
        weight = np.minimum(amount / MAX_WEIGHT, 1) if term.weight else np.ones(count)
        is_of_class = term.kind == "max_missed"
        made.weights[term.name] = weight * (fraud == term.answer) if is_of_class else weight
        made.exposures[term.name] = weight * risk * (answer != term.answer if is_of_class else 1)
    return made


@pytest.mark.parametrize(
    ("terms", "slow"),
    [
        ([MISSED], False),
        ([Term("max_missed", 0.15, True)], True),
        ([Term("max_error", 0.04), MISSED, Term("max_missed", 0.01, False)], False),
        ([Term("max_risk", 0.03), MISSED], False),
        ([MISSED._replace(weight="amount")], False),
        ([Term("max_error", 0.05, weight="amount")], False),
        ([Term("max_risk", 0.05, weight="amount")], False),
    ],
    ids=lambda given: " and ".join(map(str, given)) if isinstance(given, list) else "slow" * given,
)
def test_a_certified_policy_breaks_a_term_in_at_most_one_fit_of_twenty_and_uses_most_of_its_limit(terms, slow):
    population, tuning = trials(terms, 50_000, 0, slow), trials(terms, 1000, 1, slow)
    used = []
    for seed in range(2, 22):
        policy = choose_jointly(terms, tuning, trials(terms, 2000, seed, slow), {})
        answered, wrong = population.within(policy.cuts).outcome(policy)
        totals = [population.counted(term, answered) for term in terms]
        used.append(max(total @ wrong / total.sum() / term.limit for term, total in zip(terms, totals, strict=True)))
    assert sum(share > 1 for share in used) <= 2  # 1 is expected at 5%
    assert np.median(used) > 0.55


@pytest.mark.parametrize("weight", [None, "amount"])
def test_a_share_that_is_just_over_its_limit_is_proved_in_at_most_one_sample_of_twenty(weight):
    """Weighted, the mistakes are on rare cases that weigh 50 times the others, which a count would not show."""
    random, term = np.random.default_rng(0), Term("max_missed", 0.2, True, weight)
    large, size = (0.005, 0.02) if weight else (0.201, 1)
    assert large / (large + size * (1 - large)) > term.limit
    samples = random.random((2000, 600)) < large
    proved = [is_proved(term, np.where(wrong, 1.0, size), wrong, 600 * (large + size**2)) for wrong in samples]
    assert np.mean(proved) <= 0.05


def test_the_wealth_from_sums_is_never_more_than_that_from_each_weight():
    weights = np.random.default_rng(0).beta(0.3, 1, 200)
    for gain in (-0.9, -0.05, 0.1, 40):
        exact = np.log1p(gain * weights).sum()
        assert Weights(weights.sum(), weights @ weights).log_growth(gain) <= exact
        assert Weights(7, 7).log_growth(gain) == pytest.approx(7 * np.log1p(gain))


def test_the_upper_bound_is_somewhat_above_that_of_clopper_and_pearson():
    bound, exact = Sample(Weights(20, 20), Weights(180, 180)).upper_bound(0.05), beta.ppf(0.95, 21, 180)
    assert exact < bound < exact + 0.05
