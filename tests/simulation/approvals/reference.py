"""One case's labels, taken in order as docs/guides/ask-for-approval.md says. It uses none of the product's code."""


class Case:
    def __init__(self, amount, edition):
        self._amount = amount
        self.held = self._needing(edition)
        self._widened = set()
        self.proposal = None
        """Who proposes, and what."""
        self.answers = []
        """Each with the people who gave it. A default has none."""
        self.late_rulings = 0

    def _needing(self, edition):
        is_spared = edition.over and self._amount is not None and self._amount <= edition.over
        return set() if is_spared else set(edition.approved)

    def label(self, kind, by, value, edition):
        person = by and by.lower()
        if kind == "retract":
            if self.proposal and self.proposal[0] == person:
                self.proposal = None
        elif kind == "ruling" and self.answers and not self.proposal:
            self.late_rulings += 1
        elif kind == "ruling" or self.answers:
            self._rule(person, value, edition)

    def _rule(self, person, value, edition):
        standing, its_people = self.answers[-1] if self.answers else (None, [])
        if self.proposal and self.proposal[1] == value:
            if person and person != self.proposal[0]:
                self._answer(value, self.proposal[0], person)
        elif value == standing and (self.proposal or its_people):
            if person:
                self.proposal = None
        elif value not in (needing := self._in_review | self._needing(edition)):
            self._answer(value, person)
        elif person:
            self.proposal, self._widened = (person, value), needing
            if not self.answers:
                self.held = needing

    @property
    def _in_review(self):
        """The review of a proposed correction has terms of its own, which go with it if it is withdrawn."""
        return self._widened if self.proposal and self.answers else self.held

    def _answer(self, value, *people):
        self.held = self._in_review
        self.answers.append((value, list(people)))
        self.proposal = None

    def fall_due(self):
        if not self.answers:
            self._answer("decline")

    def decide_again(self, edition):
        if not self.answers:
            self.held = self._needing(edition)
            if self.proposal and self.proposal[1] not in self.held:
                self.proposal = None
