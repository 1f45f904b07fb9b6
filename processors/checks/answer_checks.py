"""Hard checks that read the answer itself. They judge every answer that is not a person's."""

from typing import Any

from vouchline.processors.cases.case import Case, Verdict, with_answers
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.hard_checks import all_pass, resolve_failed_checks, unmet_checks
from vouchline.processors.execution.executor import evaluate


def objection(plan: Plan, question: PlannedQuestion, case: Case, value: Any, found: dict[str, Any]) -> Verdict | None:
    """What the checks make of `value` if they do not all pass. Their results are added to the payload `found`."""
    checks = question.on_answer
    if checks is None:
        return None
    trial = with_answers(case, {question.name: question.typed(value)})
    evaluate(plan, tuple(check.name for check in checks.checks), [trial])
    verdict = None
    if not all_pass(checks, trial):
        evaluate(plan, tuple(check.otherwise for check in unmet_checks(checks, trial) if check.otherwise), [trial])
        verdict = resolve_failed_checks(plan, checks, trial)
    found.setdefault("facts", {}).update(trial.trace_values)
    found.setdefault("failed", {}).update({name: why for name, why in trial.failed.items() if name not in case.failed})
    return verdict
