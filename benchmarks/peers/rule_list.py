"""solvi's rule list on some splits: `rule_list.py FILE`. It prints its answers to each split's fresh rows."""

import json
import sys
import warnings
from pathlib import Path

from solvi.core.deciders.rulelist import RuleList

warnings.simplefilter("ignore")  # that a list reached its limit of rules
answers = []
for split in json.loads(Path(sys.argv[1]).read_text()):
    rows, known = zip(*split["labelled"], strict=True)
    rules = RuleList(list(rows[0])).fit(rows, known)
    answers.append([rules.predict(row)[0] for row, _ in split["fresh"]])
print(json.dumps(answers))
