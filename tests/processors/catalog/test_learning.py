from datetime import timedelta

import pytest

from tests.processors.learning.scripted import Quick, Topic, desk
from vouchline import Budget, CatalogError, NotStated


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"reads": []}, "at least one"),
        ({"reads": ["mood"]}, "mood"),
        ({"max_error": 5}, "shares over 0"),
        ({"max_risk": 0}, "shares over 0"),
        ({"max_error": 0.1, "max_risk": 0.1}, "give one of"),
        ({"min_confidence": 80}, "from 0 to 1"),
        ({"per": "region"}, "per= needs"),
        ({"using": Quick}, "take a decider"),
        ({"budget": 3}, "takes Budgets"),
        ({"rounds": 0}, "from 1 to 10"),
        ({"audit": 5}, "audit="),
        ({"meanings": {"cards": "plastic"}}, "'cards' is not one of"),
        ({"type": list[Topic] | NotStated}, "for a whole form or list"),
    ],
)
def test_a_faulty_declaration_is_refused_with_advice(options, advice):
    with pytest.raises(CatalogError, match=advice):
        _ = desk(**options)[0].version


@pytest.mark.parametrize("limits", [{"calls": 0}, {"cost": "1"}, {"per": 60}, {"per": timedelta(0)}])
def test_a_faulty_budget_is_refused(limits):
    with pytest.raises(CatalogError, match=f"{next(iter(limits))}= of a Budget"):
        Budget(**limits)
