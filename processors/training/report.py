"""The report of a fit: what it chose, and what its promise does not cover."""

from collections.abc import Iterator, Sequence

from vouchline.processors.cases.model_runs import spent_on
from vouchline.processors.learning.deferral import Deferred
from vouchline.processors.learning.question_model import task_of
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import failure_of
from vouchline.processors.risk.bounds import DELTA, calibration_cases_needed
from vouchline.processors.risk.gate import Promise, RiskGate, case_risk
from vouchline.processors.risk.joint import JointPromise, terms_of
from vouchline.processors.risk.policies import Policy
from vouchline.processors.training.fit_question import Fitting
from vouchline.processors.training.form_report import by_field
from vouchline.processors.training.joint_fit import outcomes, shortages, weighed
from vouchline.processors.training.unread_texts import MULTILINGUAL_ENCODER, unread_texts
from vouchline.schemas.values import clip

_WHO = {"person": "a person", "agreement": "the slow path, where it agrees with System 1", "slow": "the slow path"}
_CLOCKS = ("review", "deadline")


def report(fit: Fitting, given: int, lacking: Sequence[str]) -> Iterator[str]:
    """The lines about one question. `given` rows had an answer to it, and `lacking` says which lacked an aggregate."""
    learning, held = fit.question.learning, fit.calibration
    purpose = "train and tune" if fit.trains else "tune"
    used = f"{len(fit.training):,} to {purpose}, {len(held):,} to calibrate"
    options = f"{len(fit.fitted['options']):,} options; " if fit.fitted["options"] else ""
    yield f"{fit.question.name}: {options}{given:,} examples, {used}"
    yield from fit.tuned_rows.lines(fit.training)
    if left_out := given - len(fit.training) - len(held) - fit.tuned_rows.dropped:
        yield f"  {left_out:,} are left out, as a hard check or a fact with no result keeps them from the model."
        yield from (f"    {line}" for line in lacking)
    right = sum(tried.is_right(tried.record) for tried in held)
    if held:
        yield f"  System 1 is right on {right / len(held):.1%} of the calibration examples."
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
    trials, learning = fit.trials_under(promise, policy, fit.within(group, fit.calibration)), fit.question.learning
    terms = promise.terms if isinstance(promise, JointPromise) else ()
    title = " and ".join(map(str, terms)) or f"{promise.kind} {promise.limit:g}"
    if group:
        title += f" for {learning.per} = {group}"
    count = len(trials.risk)
    if policy is None:
        needed = calibration_cases_needed(promise)
        short = list(shortages(terms, trials, fit.max_weight))
        cause = (
            "there are too few examples" if short or count < needed else "the model errs too often for so few examples"
        )
        if has_unread_texts:
            cause = "the model cannot read the texts"
        yield f"{title} cannot be promised: {cause}. A person gets every case."
        yield from (f"  {line}" for line in short)
        if not terms:
            yield f"  There are {count:,} to calibrate on, and even a model that never errs needs {needed:,}."
        return
    answered, wrong = trials.outcome(policy)
    error = wrong.sum() / max(answered.sum(), 1)
    verb = "are" if len(terms) > 1 else "is"
    yield f"{title} {verb} certified: {answered.mean():.1%} are answered, {error:.1%} of them wrongly."
    alone = trials.risk <= policy.limit
    gated = f" ({through_gate(fit, promise, group, policy) / count:.1%} pass the gate)" if learning.adapt else ""
    sure = "sure enough" if terms else f"risk up to {policy.limit:.2g}"
    yield f"  {alone.mean():6.1%}  {sure}: System 1{gated}"
    for slice in sorted(set(trials.slice[~alone].tolist())):
        share = trials.handed_over(policy.limit, slice).mean()
        yield f"  {share:6.1%}  {slice}: {_WHO[policy.routes.get(slice, 'person')]}"
    yield from (f"  {line}" for line in outcomes(terms, trials, policy))


def through_gate(fit: Fitting, promise: Promise, group: str, policy: Policy) -> int:
    """How many of the group's calibration cases System 1 would answer if they came as a stream."""
    gate = RiskGate(promise)
    passed = 0
    cases = fit.within(group, fit.calibration)
    for tried, certified in zip(cases, fit.trials_under(promise, policy, cases).risk <= policy.limit, strict=True):
        gate.weight = weighed(terms_of(promise)[0], tried.case, fit.max_weight).weight
        risk = case_risk(tried.risk, gate.observe(tried.record.get("novelty")), fit.question.learning.caution)
        if certified and gate.admit(risk):
            passed += 1
    return passed


def _not_counted(fit: Fitting) -> Iterator[str]:
    """The ways in which this question gives an answer that is neither a model's nor a person's."""
    question = fit.question
    ways = {
        "a hard check forces it": question.all_checks,
        "a limit forces it": question.quotas,
        "it is the default when time is up": any(question.default_after(one) is not None for one in _CLOCKS),
    }
    if found := [way for way, applies in ways.items() if applies]:
        yield f"A wrong answer counts as no miss and no mistake if {', or if '.join(found)}."


def _terms(fit: Fitting, promise: Promise) -> Iterator[str]:
    """What is proved, what is only measured, and what is not covered."""
    learning = fit.question.learning
    is_joint = isinstance(promise, JointPromise)
    how = f"with {1 - DELTA:.0%} confidence" if is_joint or promise.kind == "max_error" else "in expectation"
    if learning.weight:
        yield f"A person gets each case whose {learning.weight} is over {fit.max_weight:,.12g} in size, or is missing."
    yield f"Proved {how}, for inputs like the calibration examples."
    gaps = ["a change in what the classes mean"]
    if is_joint:
        yield from _not_counted(fit)
    else:
        gaps.insert(0, "answers that a hard check forces")
    if promise.kind == "max_missed":
        gaps.append("how often the other answers are wrong, such as false alarms")
    if learning.per:
        gaps.append(f"a value of {learning.per} that no example has")
    if not learning.adapt:
        gaps.append("any shift in the inputs")
    elif any("novelty" in tried.record for tried in fit.calibration):
        yield "On the stream a gate holds back more as inputs grow unfamiliar. That it keeps the promise is measured."
    else:
        gaps.append("a new class, which this model cannot tell from those that it knows")
    yield f"Not covered: {'; '.join(gaps)}."
