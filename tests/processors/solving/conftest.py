import json

import pytest

from tests.llm_server import LLMServer
from vouchline.processors.solving import clingo_process, sandbox
from vouchline.schemas.values import dump


@pytest.fixture
def in_process(monkeypatch):
    """For programs that can do no harm: a child takes longer to start than they take to solve."""
    monkeypatch.setattr(sandbox, "run", lambda job: json.loads(json.dumps(clingo_process.run(json.loads(dump(job))))))


@pytest.fixture
def server():
    with LLMServer(None) as started:
        yield started
