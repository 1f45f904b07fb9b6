"""Checking what an app declares with `was=` against the rest of its catalog."""

from collections.abc import Mapping
from typing import Any

from vouchline.processors.catalog.path_parts import type_at
from vouchline.processors.catalog.renames import Renames, require_unambiguous
from vouchline.processors.catalog.specs import Catalog
from vouchline.schemas.errors import CatalogError


def renames_of(catalog: Catalog, hints: Mapping[str, Any]) -> Renames:
    """`hints` has the type of every field and part. Raises CatalogError if a former name could mean two things."""
    specs = catalog.questions.values()
    questions = {spec.name: spec.was for spec in specs if spec.was}
    require_unambiguous(questions, catalog.questions, "question")
    options = {spec.name: dict(spec.options_were) for spec in specs if spec.options_were}
    for question, renamed in options.items():
        require_unambiguous(renamed, catalog.questions[question].type.options, f"option of {question}")
    for spec in specs:
        fields = {field.name for field in spec.type.fields}
        if fields <= catalog.questions.keys() and not fields.isdisjoint(options):
            options[spec.name] = {}
    for name in catalog.former_names:
        if "." not in name and name not in hints:
            raise CatalogError(f"was= names {name}, which is no field and no fact")
        type_at(hints, name, "was=")
    require_unambiguous(catalog.former_names, hints, "field or fact")
    return Renames(questions, options, dict(catalog.former_names))
