import pytest

from tests.commands.develop.loans import LOANS


@pytest.fixture
def loans(deploy):
    """With no broker."""
    return deploy(LOANS, bootstrap="unused")
