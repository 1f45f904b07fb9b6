"""How many records a batch takes."""

_BRIEF = 0.25


class BatchSizer:
    """A batch is brief, so that slow parts neither delay the commit nor pass for a hang. But where any batch is slow,
    as a call to a model or the commit may be, a smaller one would only make a backlog grow. Then it may take up
    to `longest` seconds."""

    def __init__(self, least: int, most: int, longest: float) -> None:
        self._least, self._most, self._longest = least, most, longest
        self._smallest_took = 0.0
        self.size = least

    def note(self, records: int, computing: float, committing: float) -> None:
        """Hear how many seconds a batch took."""
        if records <= self._least:
            self._smallest_took = computing
        seconds = max(_BRIEF, min(2 * self._smallest_took + committing, self._longest))
        self.size = max(self._least, min(int(records * seconds / computing), 4 * self.size, self._most))
