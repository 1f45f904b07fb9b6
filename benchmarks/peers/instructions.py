"""In how many texts of each set solvi finds instructions: `instructions.py FILE`."""

import json
import sys
from pathlib import Path

from solvi.core.deciders.perturb import injection_spans

sets = json.loads(Path(sys.argv[1]).read_text())
for _ in sys.stdin:
    # Without actions is its setting for users' own messages, in which requests are expected.
    found = {name: sum(bool(injection_spans(text, actions=False)) for text in texts) for name, texts in sets.items()}
    print(json.dumps(found), flush=True)
