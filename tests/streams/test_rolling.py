"""Two versions of a catalog at work on one app's topics."""

import threading
from collections import Counter

import pytest

from tests.apps import COUNTING
from tests.deployment import eventually
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.verify import read_chain
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader

_IDLE = "windows", "sink", "notary"


@pytest.mark.soak
def test_a_rolling_deploy_under_load_decides_each_event_once_under_one_version(deploy):
    old = deploy(COUNTING)
    new = deploy(COUNTING.replace("str(len(earlier))", "f'new {len(earlier)}'"), name=old.name)
    apps = {app.version: app for app in (old.load(), new.load())}
    (old_version, new_version), sent, done = apps, [], threading.Event()

    def send():
        while not done.wait(0.1):
            sent.extend(events := [{"id": f"e{n}", "payer": f"p{n % 40}"} for n in range(len(sent), len(sent) + 10)])
            for event in events:
                old.produce(event, key=event["payer"])

    def await_decisions_of(*versions):
        seen = len(old.read(count=1))  # with no count it would read until the stream pauses
        eventually(lambda: {decision["version"] for decision in old.read(count=seen + 1)[seen:]} >= {*versions})

    # The old version is split, so its cases stand between stages when the new one takes their partitions.
    first = old.run("--split", skip=_IDLE)
    (sender := threading.Thread(target=send)).start()
    try:
        await_decisions_of(old_version)
        new.run(skip=_IDLE)
        await_decisions_of(new_version)
        await_decisions_of(old_version, new_version)
        first.stop()
        await_decisions_of(new_version)
    finally:
        done.set()
        sender.join()

    decisions = old.read(count=len(sent))
    assert Counter(decision["id"] for decision in decisions) == Counter(event["id"] for event in sent)
    for decision in decisions:
        prefix = "new " * (decision["version"] == new_version)
        assert decision["answers"]["before"]["value"] == f"{prefix}{int(decision['id'][1:]) // 40}"
    assert old.audit("verify") == {"ok": len(sent)}

    finished_by, handed_over = {decision["case"]: decision["version"] for decision in decisions}, 0
    for stored in CaseReader(Reader(Connection(old.bootstrap)), compiled(apps[old_version])).everything():
        assert apps[finished_by[stored.trace.case]].replay(stored.trace).status == "ok"
        handed_over += len({entry.link.version for entry in read_chain(stored.trace)}) == 2
    assert handed_over
    assert new.command("diff", "--json").json()[-1]["flipped"] == Counter(finished_by.values())[old_version]
