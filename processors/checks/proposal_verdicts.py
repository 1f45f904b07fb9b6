"""Judging a model's proposal against its question's type."""

from vouchline.processors.cases.case import Verdict
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.protocols.proposals import ProposalRecord


def verdict_on_proposal(question: PlannedQuestion, record: ProposalRecord) -> Verdict:
    name = record["by"].partition(":")[0] or "the model"
    if "failure" in record:
        return Verdict("abstain", None, [f"{name} gave no answer ({record['failure'][0]}): {record['failure'][1]}"])
    try:
        value = question.type.admit(record["value"])
    except ValueError as error:
        return Verdict("abstain", None, [f"{name} was refused: {error}"])
    said = question.type.describe_proposal(value)
    why = record.get("why") if question.mask.names.isdisjoint(question.inputs) else None
    return Verdict("ok", value, [f"{name} {said}" + (f": {why}" if why else "")])
