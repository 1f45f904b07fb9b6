"""What the engine keeps for a promise with `max_missed` or a weight: its cases' stakes, and its terms' orders."""

from collections.abc import Mapping
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import CalibrationOrder
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.records import StoredStake
from vouchline.processors.risk.joint import NOT_PASSED, Term, terms_of


def with_joint_stakes(stakes: dict[str, StoredStake], case: Case, at: int) -> dict[str, StoredStake]:
    """A case that is left to a person has a stake too, since its label adds to the total of its class."""
    for question, run in case.model_runs.items():
        if run.joint and run.arrival and case.verdicts[question].status != "forced":
            if question in stakes:
                stakes[question]["joint"] = run.joint
            else:
                stakes[question] = StoredStake(
                    value=None,
                    risk=1.0,
                    held=True,
                    sampled=False,
                    group=run.arrival.group,
                    decided=at,
                    joint=run.joint | {"used": dict.fromkeys(run.joint["used"], NOT_PASSED)},
                )
    return stakes


def terms_about(plan: Plan, question: str, truth: Any) -> list[str]:
    """The first names of the question's terms for which a case with this true answer counts."""
    learns = plan.by_name[question].learns
    terms = terms_of(learns.promise if learns else None)
    return [plan.renames.first_term(question, term).name for term in terms if term.is_about(truth)]


def joined_order(orders: Mapping[Term, CalibrationOrder]) -> CalibrationOrder | None:
    """One order that obeys those of all the terms. It has the version of the strictest."""
    if not orders:
        return None
    strictest = max(orders.values(), key=lambda one: (one["stopped"], one["threshold"] is not None, one["stale"]))
    joined = strictest.copy()
    joined["stale"] = any(order["stale"] for order in orders.values())
    joined["threshold"] = next((order["threshold"] for term, order in orders.items() if term.is_plain), None)
    if cuts := {term.name: cut for term, order in orders.items() if (cut := order["threshold"]) and not term.is_plain}:
        joined["cuts"] = cuts
    return joined
