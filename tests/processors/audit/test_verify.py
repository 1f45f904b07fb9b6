import pytest

from tests.processors.audit.tampering import EDITS, desk, edit, erase
from tests.processors.building import ORDER
from vouchline.processors.audit.verify import verify

app = desk()


@pytest.fixture
def decision():
    return app.decide(ORDER)


def test_a_chain_verifies_against_its_decision_also_once_erased(decision):
    assert verify(decision.trace, [decision.to_dict()], due=4).ok
    assert verify(erase(decision.trace), [decision.to_dict()], due=4).status == "erased"


@pytest.mark.parametrize(("stage", "old", "new", "_"), EDITS)
def test_an_edit_is_found_in_its_stage(decision, stage, old, new, _):
    finding = verify(edit(decision.trace, stage, old, new), [])
    assert (finding.status, finding.stage) == ("altered", stage)


def test_a_recomputed_chain_no_longer_gives_the_published_head(decision):
    finding = verify(edit(decision.trace, "extraction", b":700", b":701", rehash=True), [decision.to_dict()])
    assert finding.status == "altered"
    assert "head" in finding.detail


def test_no_flipped_bit_in_any_record_goes_unnoticed(decision):
    records, published = decision.trace.records, [decision.to_dict()]
    for key, stored in list(records.items()):
        for index, byte in enumerate(stored):
            records[key] = stored[:index] + bytes([byte ^ 1]) + stored[index + 1 :]
            assert verify(decision.trace, published).status in ("altered", "missing"), (key, index)
        records[key] = stored


def test_a_link_of_another_case_is_refused(decision):
    other = app.decide(ORDER).trace
    decision.trace.records[f"{decision.case}/0"] = other.records[f"{other.case}/0"]
    assert verify(decision.trace, []).status == "altered"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ([{"id": "o2"}], "altered"),
        ([{"answers": {}}], "altered"),
        ([{"version": "0"}], "altered"),
        ([{}, {}], "altered"),
        ([{}, {"revision": 1}], "missing"),
        ([], "missing"),
    ],
)
def test_the_published_decisions_must_be_the_chains_each_once(decision, changes, status):
    assert verify(decision.trace, [decision.to_dict() | change for change in changes], due=4).status == status
