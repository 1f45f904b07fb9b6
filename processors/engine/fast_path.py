"""The four fast stages in one pass, for the commonest case: all hard checks pass, and each rule gives an option.

It writes exactly what the stages would, and hands every other case to them.
"""

from collections.abc import Sequence

from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.execution.codegen import unrolled
from vouchline.processors.execution.context import StageContext
from vouchline.processors.stages.check import judge
from vouchline.processors.stages.decision import propose
from vouchline.processors.stages.dispatch import dispatch
from vouchline.processors.stages.extraction import extract, record
from vouchline.schemas.values import dump, show

_OPTIONS = frozenset({str, bool, int})


def has_fast_path(plan: Plan) -> bool:
    """Whether the hard checks are quick, and nothing but the rules has a say once they have passed."""
    if plan.any_costly or plan.needs_single_partition or plan.constraints or plan.quotes or plan.mask.names:
        return False
    return all(q.type.is_one_option and q.rule.reads and not (q.on_answer or q.searches) for q in plan.questions)


class FastPath:
    def __init__(self, plan: Plan) -> None:
        self._plan, questions = plan, plan.questions
        inputs = tuple(read for question in questions for read in question.rule.reads)
        rules = tuple(question.rule.name for question in questions)
        self._checks, self._inputs, self._rules = unrolled(plan, plan.cheap_checks, inputs, rules)
        self._questions = [(q.name, q.rule.name, q.rule.reads, {o: type(o) for o in q.type.options}) for q in questions]
        self._checks_tell_all = len(questions) == 1 and not any(
            question.extra_inputs or any(check.otherwise for check in question.checks) for question in questions
        )
        self._check = "check", dump({"verdicts": {question.name: "ok" for question in questions}})

    def run(self, cases: Sequence[Case], context: StageContext) -> None:
        plan, passed, left = self._plan, [], []
        self._checks(cases)
        for case in cases:
            for check in plan.cheap_checks:
                if case.facts.get(check) is not True:
                    left.append(case)
                    break
            else:
                passed.append(case)
        if left and self._checks_tell_all:
            record(left)
        elif left:
            extract(plan, left, context)
        self._inputs(passed)
        record(passed)
        self._rules(passed)
        for case in passed:
            if not self._answer(case):
                left.append(case)
        if left:
            for stage in (propose, judge, dispatch):
                stage(plan, left, context)

    def _answer(self, case: Case) -> bool:
        facts, proposals, verdicts = case.facts, {}, {}
        answers: dict[str, AnswerRecord] = {}
        for name, rule, reads, types in self._questions:
            value = facts.get(rule)
            if type(value) not in _OPTIONS or types.get(value) is not type(value):
                return False
            reasons = []
            for read in reads:
                reasons.append(f"{read} = {show(facts[read])}")
            proposals[name], verdicts[name] = value, Verdict("ok", value, reasons)
            answers[name] = {"value": value, "status": "ok", "by": "s1", "confidence": 1.0, "reasons": reasons}
        case.verdicts, case.answers = verdicts, answers
        case.pending_links += (
            ("decision", dump({"proposals": proposals})),
            self._check,
            ("dispatch", dump({"answers": answers})),
        )
        return True
