"""The stages after extraction in one pass, for the commonest case: each rule gave one of its question's options.

It writes exactly what the stages would, and leaves every other case to them.
"""

from collections.abc import Sequence

from vouchline.processors.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.decision import open_rules
from vouchline.processors.evaluation import evaluate_each
from vouchline.schemas.values import dump, show


def has_shortcut(plan: Plan) -> bool:
    """Whether nothing but the rules has a say once the hard checks have passed."""
    if plan.in_one_lane or plan.constraints or plan.quotes or plan.mask.names:
        return False
    return all(q.type.is_one_option and q.rule.reads and not (q.on_answer or q.searches) for q in plan.questions)


class Shortcut:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._questions = [
            (q.name, q.rule.name, q.rule.reads, {option: type(option) for option in q.type.options})
            for q in plan.questions
        ]
        self._check = "check", dump({"verdicts": {question.name: "ok" for question in plan.questions}})

    def take(self, cases: Sequence[Case]) -> list[Case]:
        """Returns the cases that are left."""
        evaluate_each(self._plan, cases, open_rules)
        left = []
        for case in cases:
            facts, proposals, verdicts, answers = case.facts, {}, {}, {}
            for name, rule, reads, types in self._questions:
                value = facts.get(rule)
                if type(value) not in (str, bool, int) or types.get(value) is not type(value):
                    left.append(case)
                    break
                reasons = []
                for read in reads:
                    reasons.append(f"{read} = {show(facts[read])}")
                proposals[name], verdicts[name] = value, Verdict("ok", value, reasons)
                answers[name] = {"value": value, "status": "ok", "by": "s1", "confidence": 1.0, "reasons": reasons}
            else:
                case.verdicts, case.answers = verdicts, answers
                decision, dispatch = dump({"proposals": proposals}), dump({"answers": answers})
                case.steps += ("decision", decision), self._check, ("dispatch", dispatch)
        return left
