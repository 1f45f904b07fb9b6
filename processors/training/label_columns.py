"""The columns of a row that hold its labels, and not fields of its event."""

from codecs import BOM_UTF8
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, create_model

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.answers.base import FormField
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import EventReader
from vouchline.schemas.strict_json import read_object, rewritten

_BLANK = (None, "")


def take_labels(reader: EventReader, row: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Take the columns `names` out of a parsed row, inside its envelope or beside it. Returns those with a value."""
    return {name: value for name, value in _take_cells(reader, row, names).items() if value not in _BLANK}


def _take_cells(reader: EventReader, row: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Those of the columns that the row has, blank or not."""
    beside = {name: row.pop(name) for name in names if name in row}
    unwrapped = reader.unwrapped(row)
    inside = unwrapped if isinstance(unwrapped, dict) else {}
    given = beside | {name: inside.pop(name) for name in names if name in inside}
    return {name: given[name] for name in names if name in given}


def label_columns(plan: Plan, names: Collection[str]) -> dict[str, str]:
    """Which of `names` each column labels. A renamed question has a column under each name that it has had.

    A form has a column for each field too.
    """
    of_fields = {column: name for name in names for column in _field_columns(plan, name)}
    return of_fields | _whole_columns(plan, names)


def _field_columns(plan: Plan, question: str) -> dict[str, FormField]:
    """A field's column is `question.field`, or just `field` if the event has none of that name."""
    fields = plan.types[question].fields if question in plan.types else ()
    bare = {field.name: field for field in fields if field.name not in plan.fields}
    return bare | {f"{question}.{field.name}": field for field in fields}


def _whole_columns(plan: Plan, names: Collection[str]) -> dict[str, str]:
    formers = {former: name for name in names for former in plan.renames.questions.get(name, ())}
    return {name: name for name in names} | {column: formers[column] for column in formers if column not in plan.fields}


def take_present_labels(plan: Plan, reader: EventReader, row: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Like `take_labels`, for a row that may have former names. Raises InvalidEvent if two columns disagree."""
    cells = _take_cells(reader, row, label_columns(plan, names))
    labels: dict[str, Any] = {}
    for column, name in _whole_columns(plan, names).items():
        if cells.get(column) in _BLANK:
            continue
        label = plan.renames.answer(name, cells[column])
        if labels.setdefault(name, label) != label:
            raise InvalidEvent(f"{column} is now {name}, and the row has another label under each name")
    for name in names:
        if form := _form_in(cells, _field_columns(plan, name)):
            if name in labels:
                raise InvalidEvent(f"{name} is given both whole and field by field; leave one of them blank")
            labels[name] = plan.renames.answer(name, form)
    return labels


def _form_in(cells: Mapping[str, Any], columns: Mapping[str, FormField]) -> dict[str, Any]:
    """The form that a row gives field by field. It is empty if all those cells are blank.

    Otherwise a blank cell is the field's default, or else an empty list or None. A file's reader leaves such cells out.
    """
    given = {field: cells[column] for column, field in columns.items() if column in cells}
    form = {field.name: cell for field, cell in given.items() if cell not in _BLANK}
    for field in columns.values() if form else ():
        if field.nullable and (field.required or given.get(field, "") is None):
            form.setdefault(field.name, None)
        elif field.required and field.kind and field.kind.item_type:
            form.setdefault(field.name, [])
    return form


def counted_questions(plan: Plan) -> list[str]:
    """The questions for which a row that is decided may have a label: those that an aggregate counts."""
    return sorted(plan.counted_outcomes - plan.fields.keys())


def with_counted_labels(app: CompiledApp) -> type[BaseModel]:
    """The event's model, with a column for each of the `counted_questions`, by which to read a file."""
    fields: dict[str, Any] = dict.fromkeys(label_columns(app.plan, counted_questions(app.plan)), (str, None))
    return create_model("Row", __base__=app.model, **fields) if fields else app.model


def without_counted_labels(app: CompiledApp, row: bytes) -> tuple[bytes, dict[str, Any]]:
    """A row's event, and its labels for the `counted_questions`. Raises InvalidEvent."""
    if not (questions := counted_questions(app.plan)):
        return row, {}
    data = read_object(row.removeprefix(BOM_UTF8))
    whole, labels = rewritten(data), {}
    for question, given in take_present_labels(app.plan, app.reader, data, questions).items():
        try:
            labels[question] = app.plan.types[question].read(given)
        except ValueError as error:
            raise InvalidEvent(f"{question}: {error}") from None
    event = rewritten(data)
    return row if event == whole else event, labels  # the trace keeps an event as it was written
