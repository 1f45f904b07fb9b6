"""solvi's CPU per decision on a catalog: `ask.py DIRECTORY ask|store|replay`."""

import json
import runpy
import sys
import time
from datetime import date
from pathlib import Path

from solvi.core.store import JSONLStorage

directory, mode = Path(sys.argv[1]), sys.argv[2]
system = runpy.run_path(str(directory / "theirs.py"))["system"]
events = json.loads((directory / "events.json").read_text())
# Its input is parsed and typed beforehand. Ours is not.
events = [{k: date.fromisoformat(v) if type(v) is str and k != "id" else v for k, v in e.items()} for e in events]
answers = [{name: result.answer for name, result in system.ask(event).results.items()} for event in events[:100]]

path = directory / "store.jsonl"
for _ in sys.stdin:
    path.unlink(missing_ok=True)
    store = JSONLStorage(path, system) if mode != "ask" else None
    started = time.process_time()
    if store is None:
        for event in events:
            system.ask(event)
    else:
        for first in range(0, len(events), 1000):
            with store.batch():
                for event in events[first : first + 1000]:
                    store.save(system.ask(event))
    if mode == "replay":
        store, started = JSONLStorage(path, system), time.process_time()
        assert store.replay_all(system) == []
    seconds = time.process_time() - started
    size = path.stat().st_size / len(events) if store is not None else None
    print(json.dumps({"us": 1e6 * seconds / len(events), "bytes": size, "answers": answers}), flush=True)
