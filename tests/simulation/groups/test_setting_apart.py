"""The simulation of themes, in which reviewers also rule on groups, and set their cases apart first."""

import pytest

from tests.simulation.machine import simulate
from tests.simulation.themes.machine import WithThemes
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.revisions import handling
from vouchline.processors.engine.revisions.requests import SetApart
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.parcels import encode_request


class WithGroups(WithThemes):
    examples = 1

    def __init__(self):
        super().__init__()
        self.apart = set()

    def rule_on_a_review(self):
        """Of a group, one case gets its ruling. The others are exceptions, or their rulings are late."""
        reviews = [one for one in self._reviews() if "theme" in one["questions"]["team"]]
        group = self.cluster.random.sample(reviews, min(len(reviews), 4))
        topics, is_first = self.cluster.topics, not self.log.read("labels")
        for review in group:
            request = RequestInput(
                KafkaRecord("", 0, 0, self.now, None, None, {}), review["id"], review["case"], SetApart("team")
            )
            self.log.append(topics["_inbox"], encode_request(request), None, topics.partition_for(review["id"]))
            if is_first:  # or else an earlier ruling may be answering it already
                self.apart.add(review["id"])
        if group:
            self._rule(group[0]["id"])

    def _check_revisions(self):
        super()._check_revisions()
        by_theme = {one["id"] for one in self._decisions() if one["revision"] and one["answers"]["team"]["by"] == "s1"}
        assert not by_theme & self.apart, "a theme has answered a case that was set apart"


def test_a_case_that_is_set_apart_waits_for_a_person():
    simulate(WithGroups)


def test_a_request_that_does_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(handling, "set_apart", lambda *_: None)
    with pytest.raises(AssertionError, match="set apart"):
        simulate(WithGroups, examples=40, shrink=False)
