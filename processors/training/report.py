"""The report of a fit: what it chose, and what its promise does not cover."""

from collections.abc import Iterator, Sequence

from vouchline.processors.cases.model_runs import spent_on
from vouchline.processors.learning.deferral import Deferred
from vouchline.processors.learning.question_model import task_of
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import failure_of
from vouchline.processors.risk.bounds import DELTA, calibration_cases_needed
from vouchline.processors.risk.gate import Promise, RiskGate, case_risk
from vouchline.processors.risk.policies import Policy
from vouchline.processors.training.fit_question import Fitting
from vouchline.processors.training.form_report import by_field
from vouchline.processors.training.unread_texts import MULTILINGUAL_ENCODER, unread_texts
from vouchline.schemas.values import clip

_WHO = {"person": "a person", "agreement": "the slow path, where it agrees with System 1", "slow": "the slow path"}


def report(fit: Fitting, given: int, lacking: Sequence[str]) -> Iterator[str]:
    """The lines about one question. `given` rows had an answer to it, and `lacking` says which lacked an aggregate."""
    learning, held = fit.question.learning, fit.calibration
    purpose = "train and tune" if fit.trains else "tune"
    used = f"{len(fit.training):,} to {purpose}, {len(held):,} to calibrate"
    options = f"{len(fit.fitted['options']):,} options; " if fit.fitted["options"] else ""
    yield f"{fit.question.name}: {options}{given:,} examples, {used}"
    if left_out := given - len(fit.training) - len(held):
        yield f"  {left_out:,} are left out, as a hard check or a fact with no result keeps them from the model."
        yield from (f"    {line}" for line in lacking)
    right = sum(tried.is_right(tried.record) for tried in held)
    yield f"  System 1 is right on {right / max(len(held), 1):.1%} of the calibration examples."
    yield from (f"  {line}" for line in by_field(fit))
    rows = [case.trace_values[fit.question.rule.name] for case, _ in fit.training]
    if unread := unread_texts(learning.using, task_of(fit.question), rows):
        yield from (f"  {line}" for line in unread)
        yield f'  More examples will not mend that. Use a multilingual model, such as Head("{MULTILINGUAL_ENCODER}").'
    if type(fit.model.using).__str__ is not object.__str__:  # the decider describes itself
        yield from (f"    {line}" for line in str(fit.model.using).splitlines())
    yield from _failures(fit)
    if learning.promise is None:
        yield f"  There is no promise: a proposal stands if its confidence is at least {learning.min_confidence:g}."
        return
    for group, policy in fit.policies.items():
        yield from (f"  {line}" for line in _policy(fit, learning.promise, group, policy, bool(unread)))
    if any(fit.policies.values()):
        yield from (f"  {line}" for line in _terms(fit, learning.promise))


def _failures(fit: Fitting) -> Iterator[str]:
    """How often the deciders gave no answer, and what the slow path cost."""
    tried = [*fit.tuning, *fit.calibration]
    failures = (failure_of(one.record) for one in tried)
    if failed := [failure.detail for failure in failures if failure]:
        yield f"  It gave no answer to {len(failed):,} examples, such as: {clip(failed[0])}"
    if isinstance(fit.model.using, Deferred):
        spent = sum((Spent(**one.record["spent"]) for one in tried), Spent())
        yield f"  Asking it took {spent.calls:,} calls and {spent.tokens:,} tokens, and cost {spent.cost:.4g}."
    if asked := [one for one in tried if one.rounds]:
        spent = spent_on([round for one in asked for round in one.rounds])
        costs = f"{spent.calls:,} calls, {spent.tokens:,} tokens, cost {spent.cost:.4g}"
        yield f"  The slow path was asked about {len(asked):,} examples: {costs}."
        if failed := [one.rounds[-1].objection.detail for one in asked if one.rounds[-1].objection]:
            yield f"  It gave no answer to {len(failed):,} of them, such as: {clip(failed[0])}"


def _policy(fit: Fitting, promise: Promise, group: str, policy: Policy | None, has_unread_texts: bool) -> Iterator[str]:
    """Whether the promise is certified for a group, and who answers what share of its cases."""
    trials, learning = fit.trials(group, fit.calibration), fit.question.learning
    title = f"{promise.kind} {promise.limit:g}"
    if group:
        title += f" for {learning.per} = {group}"
    count = len(trials.risk)
    if policy is None:
        needed = calibration_cases_needed(promise)
        cause = "there are too few examples" if count < needed else "the model errs too often for so few examples"
        if has_unread_texts:
            cause = "the model cannot read the texts"
        yield f"{title} cannot be promised: {cause}. A person gets every case."
        yield f"  There are {count:,} to calibrate on, and even a model that never errs needs {needed:,}."
        return
    answered, wrong = trials.outcome(policy)
    error = wrong.sum() / max(answered.sum(), 1)
    yield f"{title} is certified: {answered.mean():.1%} are answered, {error:.1%} of them wrongly."
    alone = trials.risk <= policy.limit
    gated = f" ({_through_gate(fit, promise, group, policy) / count:.1%} pass the gate)" if learning.adapt else ""
    yield f"  {alone.mean():6.1%}  risk up to {policy.limit:.2g}: System 1{gated}"
    for slice in sorted(set(trials.slice[~alone].tolist())):
        share = trials.handed_over(policy.limit, slice).mean()
        yield f"  {share:6.1%}  {slice}: {_WHO[policy.routes.get(slice, 'person')]}"


def _through_gate(fit: Fitting, promise: Promise, group: str, policy: Policy) -> int:
    """How many of the group's calibration cases System 1 would answer if they came as a stream."""
    gate = RiskGate(promise)
    passed = 0
    for tried in fit.within(group, fit.calibration):
        risk = case_risk(tried.risk, gate.observe(tried.record.get("novelty")), fit.question.learning.caution)
        if tried.trial.risk <= policy.limit and gate.admit(risk):
            passed += 1
    return passed


def _terms(fit: Fitting, promise: Promise) -> Iterator[str]:
    """What is proved, what is only measured, and what is not covered."""
    learning = fit.question.learning
    how = f"with {1 - DELTA:.0%} confidence" if promise.kind == "max_error" else "in expectation"
    yield f"Proved {how}, for inputs like the calibration examples."
    gaps = ["answers that a hard check forces", "a change in what the classes mean"]
    if learning.per:
        gaps.append(f"a value of {learning.per} that no example has")
    if not learning.adapt:
        gaps.append("any shift in the inputs")
    elif any("novelty" in tried.record for tried in fit.calibration):
        yield "On the stream a gate holds back more as inputs grow unfamiliar. That it keeps the promise is measured."
    else:
        gaps.append("a new class, which this model cannot tell from those that it knows")
    yield f"Not covered: {'; '.join(gaps)}."
