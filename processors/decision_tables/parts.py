"""A decision table as a question's rule. Its file is read when it is declared, and its cells when the app compiles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self, get_args

from vouchline.processors.catalog.parts import Part, hint_of, made_part
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.planner import types_of_facts
from vouchline.processors.catalog.specs import Catalog, QuestionSpec
from vouchline.processors.decision_tables.aggregate_bounds import bounded_hint
from vouchline.processors.decision_tables.inputs import Inputs
from vouchline.processors.decision_tables.reading import TableReader, choose_sheet
from vouchline.processors.decision_tables.table import DecisionTable, HitPolicy
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.spreadsheets import Sheet, read_spreadsheet, sheets_in
from vouchline.schemas.stable_names import stable_name


@dataclass(frozen=True)
class TableFile:
    """The file of a question's decision table, with the content that it had when it was read."""

    question: str
    answers: AnswerType
    name: str
    """As it was declared."""
    path: Path
    sheet_name: str | None
    hit_policy: HitPolicy
    content: bytes
    hints: Mapping[str, Any] = field(default_factory=dict)
    """The types of what its cells can name. They are known once the app compiles."""

    @cached_property
    def sheet(self) -> Sheet:
        """Raises CatalogError."""
        with _blaming(self.name):
            return choose_sheet(sheets_in(self.content, self.path, self.question), self.question, self.sheet_name)

    def reader(self) -> TableReader:
        """Raises CatalogError if the content has no such sheet."""
        return TableReader(self.name, self.sheet, self.question, self.answers, Inputs(self.hints))

    def holding(self, content: bytes) -> Self:
        return replace(self, content=content)


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CatalogError(f"{file}{', ' if str(error).startswith('row ') else ': '}{error}") from None


def declared_table(question: QuestionSpec, folder: Path, file: Path, sheet: str | None, hit_policy: HitPolicy) -> Any:
    """The function that holds the rule's place until `with_decision_tables`. Raises CatalogError for a bad file."""
    if hit_policy not in get_args(HitPolicy):
        raise CatalogError(f'hit_policy= of the question {question.name} is "any" or "first", not {hit_policy!r}')
    if question.type.is_object:
        raise CatalogError(f"a decision table cannot answer {question.name}, as no cell holds a {question.type.name}")
    with _blaming(str(file)):
        content = read_spreadsheet(folder / file)
    declared = TableFile(question.name, question.type, str(file), folder / file, sheet, hit_policy, content)
    declared.reader()  # its cells cannot be read yet, as the facts that they name may be declared after it

    def placeholder() -> None: ...

    placeholder.__dict__["file"] = declared
    return made_part(placeholder, _label(question), ())


def with_decision_tables(catalog: Catalog, contents: Mapping[str, bytes] = {}) -> Catalog:
    """The catalog with each declared table read, and made a rule. Raises CatalogError for a bad cell.

    `contents` has, by question, what to read in place of its file.
    """
    parts = dict(catalog.parts)
    for rule in catalog.parts.values():
        file = _file_of(rule)
        if file and (file.question in contents or not table_of(rule)):
            hints = file.hints or _readable(catalog)  # an app for messages has the table of the app that made it
            file = replace(file, hints=hints, content=contents.get(file.question, file.content))
            parts[rule.name] = table_rule(rule, file.reader().read(file.hit_policy))
            parts[rule.name].function.__dict__["file"] = file
    return replace(catalog, parts=MappingProxyType(parts))


def table_of(part: Part) -> DecisionTable | None:
    """The decision table that a part of a compiled app is, if it is one."""
    table = getattr(part.function, "table", None)
    return table if isinstance(table, DecisionTable) else None


def file_of_table(part: Part) -> Path | None:
    """Where that table was read from."""
    return file.path if (file := _file_of(part)) else None


def table_files(plan: Plan) -> dict[str, TableFile]:
    """The files of an app's decision tables, by question."""
    return {file.question: file for step in plan.steps.values() if (file := _file_of(step.part))}


def _file_of(part: Part) -> TableFile | None:
    file = getattr(part.function, "file", None)
    return file if isinstance(file, TableFile) else None


def _label(question: QuestionSpec) -> str:
    """The file's name would put its format into the catalog version."""
    return f"{question.name}_table"


def _readable(catalog: Catalog) -> Mapping[str, Any]:
    """The types of what a rule can read, with the bounds of fields and aggregates."""
    answers = {name: question.hint for name, question in catalog.questions.items()}
    facts = {name: hint for name, hint in types_of_facts(catalog).items() if name.isidentifier()}
    hints = answers | facts | {name: hint_of(field) for name, field in catalog.model.model_fields.items()}
    return hints | {aggregate.name: bounded_hint(aggregate, hints) for aggregate in catalog.aggregates}


def table_rule(placeholder: Part, table: DecisionTable) -> Part:
    """The rule that answers by `table`, to put in the place of another."""

    @stable_name("decision_table")
    def answer(*values: Any) -> Any:
        return table.answer(dict(zip(table.reads, values, strict=True)))

    answer.__annotations__ = {}
    texts = {key for condition in table.conditions for key in condition.constants() if isinstance(key, str)}
    answer.__dict__.update(table=table, text_constants=sorted(texts))
    function = made_part(answer, placeholder.function.__name__, table.reads, table.content)
    paths = tuple(one.path for one in table.inputs)
    return replace(placeholder, function=function, reasons=table.reasons, looks_at=paths, changes_arguments=False)
