"""Tickets from the generator in solvi's gallery: `gallery_tickets.py TASK_FILE COUNT SEED...`."""

import json
import runpy
import sys

file, count, *seeds = sys.argv[1:]
task = runpy.run_path(file)
tickets = [task["make_tickets"](int(count), int(seed)) for seed in seeds]
print(
    json.dumps(
        [[(one["message"], task["cue_words"](one["message"]), intent) for one, intent in some] for some in tickets]
    )
)
