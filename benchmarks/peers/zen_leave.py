"""zen-engine's CPU per 5-step decision, with its trace: `zen_leave.py DIRECTORY nodes|packed`.

`nodes` gives each step a node of the graph. `packed` puts all five in one, which is its quickest form.
"""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path

import zen

STEPS = {
    "days_off": "d(last).diff(d(first), 'day') + 1",
    "notice": "d(first).diff(d(asked), 'day')",
    "covered": "$.days_off <= balance",
    "timely": "$.notice >= 14",
    "outcome": "not $.covered ? 'reject' : ($.timely or $.days_off <= 2 ? 'approve' : 'refer')",
}


def node(name, steps):
    expressions = [{"id": key, "key": key, "value": value} for key, value in steps.items()]
    content = {"expressions": expressions, "passThrough": len(steps) == 1}
    return {"id": name, "name": name, "type": "expressionNode", "content": content}


if sys.argv[2] == "packed":
    inner = [node("steps", STEPS)]
else:
    inner = [node(name, {name: value.replace("$.", "")}) for name, value in STEPS.items()]
nodes = [{"id": "in", "name": "in", "type": "inputNode"}, *inner, {"id": "out", "name": "out", "type": "outputNode"}]
edges = [{"id": one["id"], "sourceId": one["id"], "targetId": other["id"]} for one, other in pairwise(nodes)]
decision = zen.ZenEngine().create_decision(json.dumps({"nodes": nodes, "edges": edges}))

events, traced = json.loads(Path(sys.argv[1], "events.json").read_text()), {"trace": True}
answers = [{"outcome": decision.evaluate(event, traced)["result"]["outcome"]} for event in events[:100]]
for _ in sys.stdin:
    started = time.process_time()
    for event in events:
        decision.evaluate(event, traced)
    print(json.dumps({"us": 1e6 * (time.process_time() - started) / len(events), "answers": answers}), flush=True)
