"""Seeded simulations in worlds whose true error is known in closed form."""

import math
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from vouchline.processors.risk.bounds import calibration_cases_needed, certified, conformal_cut
from vouchline.processors.risk.gate import Promise, RiskGate
from vouchline.processors.risk.policies import Trial, Trials, choose

DELTA = 0.05
MAX_ERROR, MAX_RISK = Promise("max_error", 0.1), Promise("max_risk", 0.05)
SLOPE, SLOW_ERROR = 0.4, 0.15


def world(random, count):
    """A case's difficulty is uniform on 0 to 1, and System 1 errs with SLOPE times that chance.

    Answering up to the difficulty d so has the error SLOPE·d/2, and the risk SLOPE·d²/2.
    """
    difficulty = random.random(count)
    return difficulty, random.random(count) < SLOPE * difficulty


def widest(promise, random, count, limits):
    difficulty, wrong = world(random, count)
    kept = certified(promise, ((difficulty <= limit, wrong & (difficulty <= limit)) for limit in limits))
    return limits[kept - 1] if kept else 0.0


def by_chance(runs):
    """The most violations that a true rate of DELTA gives, in all but one of a thousand seeds."""
    return binom.ppf(0.999, runs, DELTA)


def test_a_certified_error_is_exceeded_in_at_most_one_calibration_of_twenty():
    random, limits = np.random.default_rng(1), np.linspace(0.2, 1, 41)
    chosen = np.array([widest(MAX_ERROR, random, 2000, limits) for _ in range(1000)])
    assert 0 < (SLOPE * chosen / 2 > 0.1).sum() <= DELTA * 1000
    assert chosen.mean() > 0.75 * 0.5  # knowing the truth, one would answer half


def test_a_model_just_over_the_limit_is_certified_at_close_to_the_stated_rate():
    random, answered = np.random.default_rng(2), np.ones(1000, bool)
    passed = sum(certified(MAX_ERROR, [(answered, random.random(1000) < 0.1001)]) for _ in range(4000))
    assert DELTA * 4000 / 2 < passed <= by_chance(4000)


@pytest.mark.parametrize("count", [39, 400])
def test_the_mean_risk_is_within_its_limit_and_no_further_under_than_the_paper_allows(count):
    random, limits = np.random.default_rng(3), np.linspace(0.01, 1, 100)
    risks = np.array([SLOPE * widest(MAX_RISK, random, count, limits) ** 2 / 2 for _ in range(1000)])
    noise = 3 * risks.std() / math.sqrt(len(risks))
    assert 0.05 - 2 / (count + 1) < risks.mean() <= 0.05 + noise  # theorems 1 and 2 of arXiv:2208.02814


def test_a_mistake_that_a_later_policy_avoids_still_counts_towards_the_risk():
    outcomes = [(np.ones(39, bool), np.arange(39) == case) for case in range(3)]
    assert certified(MAX_RISK, outcomes) == 1  # (1 + 1)/40 is the limit, and (2 + 1)/40 is over it


def trials(random, count, slow):
    """System 1 claims half of its true risk. The slow path errs with the chance SLOW_ERROR, on a yes/no question."""
    difficulty, wrong = world(random, count)
    slow_wrong = random.random(count) < SLOW_ERROR
    cases = zip((SLOPE * difficulty / 2).tolist(), wrong.tolist(), slow_wrong.tolist(), strict=True)
    return Trials([Trial(risk, own, "unsure", slow, other, own == other) for risk, own, other in cases])


def truth(policy):
    """The shares of all cases that a policy answers, and answers wrongly."""
    alone = min(2 * policy.limit / SLOPE, 1) if policy else 0
    rest, rest_wrong = 1 - alone, SLOPE * (1 - alone**2) / 2
    both_wrong, both_right = SLOW_ERROR * rest_wrong, (1 - SLOW_ERROR) * (rest - rest_wrong)
    routes = {None: (0, 0), "slow": (rest, SLOW_ERROR * rest), "agreement": (both_wrong + both_right, both_wrong)}
    answered, wrong = routes[policy and policy.routes.get("unsure")]
    return alone + answered, SLOPE * alone**2 / 2 + wrong


def chosen_policies(promise, slow, runs=100):
    random = np.random.default_rng(4)
    policies = (choose(promise, trials(random, 300, slow), trials(random, 1000, slow), 0.0) for _ in range(runs))
    return np.array([truth(policy) for policy in policies]).T


@pytest.mark.parametrize(("slow", "least"), [(False, 0.25), (True, 0.75)])
def test_a_chosen_policy_keeps_max_error_though_the_model_flatters_itself(slow, least):
    answered, wrong = chosen_policies(MAX_ERROR, slow)
    assert (wrong > 0.1 * answered).sum() <= by_chance(len(wrong))
    assert answered.mean() > least  # System 1 alone could answer half at most


@pytest.mark.parametrize(("slow", "least"), [(False, 0.45), (True, 0.6)])
def test_a_chosen_policy_keeps_max_risk_though_the_model_flatters_itself(slow, least):
    answered, wrong = chosen_policies(MAX_RISK, slow)
    assert wrong.mean() <= 0.05 + 3 * wrong.std() / math.sqrt(len(wrong))
    assert answered.mean() > least  # here too System 1 alone could answer half at most


@pytest.mark.parametrize(
    ("promise", "count"),
    [(Promise("max_error", 0.05), 59), (Promise("max_error", 0.01), 299), (MAX_RISK, 19)],  # Wilks's 95/95 and 99/95
)
def test_a_flawless_model_needs_the_fewest_cases_and_no_more(promise, count):
    flawless = [certified(promise, [(np.ones(n, bool), np.zeros(n, bool))]) for n in (count - 1, count)]
    assert (calibration_cases_needed(promise), flawless) == (count, [0, 1])


@pytest.mark.parametrize("count", [9, 25, 199])
def test_the_short_list_covers_the_true_answer_nine_times_in_ten_and_hardly_more(count):
    random = np.random.default_rng(5)
    coverage = np.array([1 - conformal_cut(random.random(count).tolist(), 0.9) for _ in range(3000)])
    noise = 3 * coverage.std() / math.sqrt(len(coverage))
    assert 0.9 - noise <= coverage.mean() <= 0.9 + 1 / (count + 1) + noise


@pytest.mark.parametrize("scores", [[], [0.5] * 8, [-math.inf] * 2 + [0.5] * 17])
def test_there_is_no_short_list_where_no_score_gives_the_coverage(scores):
    assert conformal_cut(scores, 0.9) is None


# Risks at the very threshold drain the gate fastest, and small ones fill it.
MOVES = st.lists(st.tuples(st.none() | st.floats(0, 1), st.integers(1, 120)), max_size=8)


@given(st.sampled_from(["max_error", "max_risk"]), st.floats(0.001, 0.5), MOVES)
def test_the_gate_admits_no_more_than_its_budget_over_any_stretch(kind, limit, moves):
    promise = Promise(kind, limit)
    gate, excess = RiskGate(promise), [0.0]
    for risk in (risk for risk, times in moves for _ in range(times)):
        gate.observe(None)
        risk = gate.threshold if risk is None else risk
        if gate.admit(risk):
            excess.append(risk - 0.8 * limit)
        elif kind == "max_risk":
            excess.append(-0.8 * limit)
    sums = list(accumulate(excess))
    assert max(np.array(sums) - list(accumulate(sums, min))) <= promise.ceiling / 0.1 + 1e-9


def test_the_gate_spends_nearly_all_of_its_budget():
    gate = RiskGate(Promise("max_error", 0.05))
    admitted = [risk for risk in np.random.default_rng(6).uniform(0, 0.2, 5000) if gate.admit(risk)]
    assert np.mean(admitted) == pytest.approx(0.04, abs=2.6 / len(admitted))
    assert len(admitted) > 0.95 * 2000  # the best choice is all risks up to 0.08


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_the_gate_finds_the_share_of_unfamiliar_inputs(share):
    random, gate = np.random.default_rng(7), RiskGate(MAX_ERROR)
    for sign in random.normal(3.0 * (random.random(1500) < share)):
        gate.observe(math.exp(3 * sign - 4.5))  # the density of N(3, 1) over that of N(0, 1)
    assert gate.observe(1.0) == pytest.approx(share, abs=0.02 + share / 10)


@given(st.lists(st.tuples(st.floats(1e-6, 1e6), st.floats(0, 1)), max_size=20))
def test_a_gate_goes_on_from_its_state_to_the_same_bits(cases):
    kept, state = RiskGate(MAX_RISK), None
    for novelty, risk in cases:
        resumed = RiskGate(MAX_RISK, state)
        assert (resumed.observe(novelty), resumed.admit(risk)) == (kept.observe(novelty), kept.admit(risk))
        state = resumed.state
