"""A fit's work around demonstrations: what a service may be shown, and what is reported."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.learning.origins import few_shot_states
from vouchline.processors.learning.question_model import QuestionModel
from vouchline.processors.llm.chat import quoted
from vouchline.processors.llm.demonstrations_search import LONGEST, Findings
from vouchline.processors.protocols.decider import Decider, Row, is_remote
from vouchline.processors.training.examples import Labelled
from vouchline.schemas.values import clip


def training_data(
    question: PlannedQuestion, decider: Decider, examples: Sequence[Labelled]
) -> tuple[list[Row], list[Any]]:
    """The rows and the answers to train a decider on. A remote one gets them masked, as it will get the cases."""
    answers = [question.type.taught(answer) for _, answer in examples]
    if not is_remote(decider) or getattr(decider, "masks", False):
        return [case.trace_values[question.rule.name] for case, _ in examples], answers
    if question.type.is_object:  # any other answer is among the options, which every prompt lists
        answers = [
            question.mask.in_value(one.case.facts, answer) for one, answer in zip(examples, answers, strict=True)
        ]
    return shown_rows(question, examples), answers


def shown_rows(question: PlannedQuestion, examples: Sequence[Labelled]) -> list[Row]:
    """The examples' rows as a service may see them."""
    model = QuestionModel(question, None)
    return [model.shown_to_service(case) for case, _ in examples]


def demonstrations_report(fitted: Mapping[str, Any]) -> Iterator[str]:
    """What each search chose and cost. It quotes examples, and so is printed and not stored."""
    for state in {id(state): state for state in few_shot_states(fitted)}.values():
        found, chosen = Findings(**state["search"]), state["demonstrations"]
        scores = (
            f"right on {found.right_with} of {found.tested} other examples with them, {found.right_without} without"
        )
        if chosen:
            yield f"  {found.model} is shown {len(chosen)} demonstrations: it is {scores}."
        else:
            why = found.problem or f"the best were not shown to help, as it is {scores}"
            yield f"  {found.model} is shown no demonstrations: {why}."
        for demonstration in chosen:
            cases = [origin["case"] for origin in demonstration["origins"] if origin["case"]]
            source = f" (the case {cases[0]})" if cases else ""
            outputs = next(iter(demonstration["outputs"].values()))
            yield f"    {clip(quoted(outputs), 40)}{source}: {clip(quoted(demonstration['case']), 100)}"
        costs = f"{found.calls:,} of at most {found.most_calls:,} calls, {found.tokens:,} tokens, cost {found.cost:.4g}"
        yield f"    The search took {costs}."
        if found.failures:
            yield f"    The server failed on {found.failures:,} prompts, such as: {found.failure}"
        if found.steering:
            yield f"    {found.steering:,} examples were passed over, as they read like instructions."
        if found.unfit:
            yield f"    {found.unfit:,} were passed over for a sensitive answer, or for over {LONGEST:,} characters."
