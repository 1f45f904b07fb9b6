"""The same app behind `serve --no-broker` and `App.decide`, beside the same reference."""

import asyncio
from functools import partial

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from tests.serving.ruling_directly import ruled
from tests.simulation import apps
from tests.simulation.machine import Simulation, amounts, customers, hours, pick, picks, rulings, spelt
from tests.simulation.reference import Reference
from vouchline import InvalidEvent
from vouchline.processors.app.app import runtime
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.protocol import Conflict


def values_of(decision):
    return {name: answer["value"] for name, answer in decision["answers"].items()}


class WithNoBroker(Simulation):
    examples = 40
    backend = None

    @initialize(full=st.sampled_from([True, True, False]))
    def start(self, full):
        self.edition, self.reference = apps.Edition(full), Reference(keyed=full)
        self.app = apps.build(self.edition)
        self.backend = InProcessBackend(runtime(self.app))
        self.case_ids, self.direct, self.ruled = {}, {}, {}

    def close(self):
        if self.backend:
            self.backend.close()

    @rule(customer=customers, id=st.integers(1, 3), amount=amounts, hard=st.booleans(), late=st.booleans())
    def ask(self, customer, id, amount, hard, late):
        self._ask(self.order(f"order-{id}", customer, amount, hard, hours_late=6 * late))

    @precondition(lambda self: self._recent_cases())
    @rule(number=picks, respelt=st.booleans())
    def ask_again(self, number, respelt):
        self._ask(pick(self._recent_cases(), number).event, respelt)

    @precondition(lambda self: self.reference.cases)
    @rule(number=picks, value=rulings)
    def give_a_ruling(self, number, value):
        case = pick(self.reference.cases, number)
        ruling = partial(ruled, self.backend, self.case_ids[case], "outcome", value, "eve")
        if not (case.in_review and value in case.rulings_allowed):
            if self.ruled.get(case) == value:  # a retry
                assert ruling()["revision"] == 1, "a ruling was made twice"
            else:
                with pytest.raises(InvalidEvent if case.in_review else Conflict):
                    ruling()
            with pytest.raises(InvalidEvent):
                self.app.rule_on(self.direct[case], "outcome", value, by="eve")
            return
        self.reference.label(
            {"id": "", "question": "outcome", "by": "eve", "kind": "ruling", "value": value}, self.now, case
        )
        self.direct[case] = self.app.rule_on(self.direct[case], "outcome", value, by="eve")
        revision, self.ruled[case] = ruling(), value
        assert (revision["revision"], values_of(revision)["outcome"]) == (1, value), "a wrong ruling"
        assert revision["answers"] == self.direct[case].to_dict()["answers"], "the drivers differ"

    @rule(hours=hours)
    def let_time_pass(self, hours):
        self.now += hours * apps.HOUR

    def finish(self):
        if self.backend:
            reviews = {review["case"] for review in self.backend.index.reviews()}
            in_review = {self.case_ids[case] for case in self.reference.cases if case.in_review}
            assert reviews == in_review, "the wrong reviews are open"
            for case_id in self.case_ids.values():
                assert self.app.replay(self.backend.trace(case_id)).ok, "a trace does not replay"

    def _ask(self, event, respelt=False):
        expected = self.reference.event(event, self.now, self.edition.pays_below)
        case, raw, calls = expected.case, spelt(event, respelt).encode(), apps.calls.of.total()
        if expected.outcome == "conflict":
            with pytest.raises(Conflict):
                asyncio.run(self.backend.ask(raw, 30))
            return
        _, decision = asyncio.run(self.backend.ask(raw, 30))
        is_new = expected.outcome == "decided"
        assert apps.calls.of.total() - calls == is_new, "the app's code ran more or less than once"
        if is_new:
            self.case_ids[case], self.direct[case] = decision["case"], self.app.decide(event)
        assert decision["case"] == self.case_ids[case], "a repeat got the decision of another case"
        assert values_of(decision)["outcome"] == (case.ruling or case.first_answer), "a wrong answer"
        assert values_of(decision).get("earlier", str(case.earlier)) == str(case.earlier), "a wrong history"
        assert decision["answers"] == self.direct[case].to_dict()["answers"], "the drivers differ"

    def _recent_cases(self):
        return [case for case in self.reference.cases if self.now < case.decided + apps.HORIZON]
