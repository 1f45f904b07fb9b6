import subprocess
import sys

SCRIPT = """
import sys
from vouchline.guard import Guard
import vouchline.agent, vouchline.solver

app = Guard("rules")
app.tool({"name": "ping"}, once=True)
trace = app.decide({"id": "1", "name": "ping"}).trace
assert app.replay(trace).ok and app.explain(trace).parts
print(*sys.modules)

from vouchline import deciders, extractors
deciders.Head(), deciders.LLM("small"), deciders.CrossEncoder(), extractors.Tagger()
print(*sys.modules)

import vouchline.commands.operate.run, vouchline.worker.__main__, vouchline.worker.sink_role
import vouchline.streams.roles.notary, vouchline.streams.roles.windows
print(*sys.modules)
"""


def test_neither_an_app_of_rules_nor_a_role_nor_naming_a_model_loads_a_library_that_runs_one():
    done = subprocess.run([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True, check=True)
    of_rules, with_models, with_roles = (set(line.split()) for line in done.stdout.splitlines())
    assert "numpy" in with_models - of_rules
    assert "scipy.special" not in with_models
    assert not with_roles & {"onnxruntime", "tokenizers", "huggingface_hub", "dspy", "clingo"}
