"""What a server that runs for long holds is bounded."""

import asyncio

from tests.serving.doors import claims
from vouchline.schemas.values import iso
from vouchline.serving import index, local


def test_only_the_newest_are_kept_of_records_that_nothing_closes(monkeypatch):
    monkeypatch.setattr(index, "NOTED", 40)
    monkeypatch.setattr(index, "KEPT", 40)
    held, endless = index.Index(), ("decided", "refused", "skipped", "calibration", "drift")
    for at in range(200):
        held.add({"case": f"c{at}", "id": "e", "revision": 0, "at": iso(at), "answers": {}})
        for topic in (*endless, "reviews"):
            held.put(topic, str(at), {"at": iso(at)})
    assert {(held.count(topic), held.oldest(topic, 1)[0]["at"]) for topic in endless} == {(40, iso(160))}
    assert [one["case"] for one in held.with_id("e")] == [f"c{at}" for at in range(160, 200)]
    assert held.count("reviews") == 200


def test_with_no_broker_the_oldest_ids_are_forgotten(monkeypatch):
    monkeypatch.setattr(local, "KEPT", 2)
    desk = local.LocalDesk(claims())
    cases = [asyncio.run(desk.ask(b'{"id": "%c", "amount": 5}' % id, 30))[1]["case"] for id in b"abcca"]
    desk.close()
    assert (cases[3] == cases[2], cases[4] == cases[0]) == (True, False)
