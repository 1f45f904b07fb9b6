"""Choosing how many records a batch takes, from how long the last ones took."""

_TARGET_SECONDS = 0.25
_MAX_GROWTH = 4


class BatchSizer:
    """Keeps `size` between `least` and `most`, so that a batch takes about a quarter of a second.

    Short batches keep slow parts from delaying the commit or looking like a hang. But if even the smallest batch is
    slow, as a call to a model or the commit may be, small batches would only make a backlog grow. Then a batch may
    take up to `longest` seconds.
    """

    def __init__(self, least: int, most: int, longest: float) -> None:
        self._least = least
        self._most = most
        self._longest = longest
        self._smallest_took = 0.0
        self.size = least

    def note(self, records: int, computing: float, committing: float) -> None:
        """Adjust the size, given the seconds that a batch of so many records took to compute and to commit."""
        if records <= self._least:
            self._smallest_took = computing
        affordable = min(2 * self._smallest_took + committing, self._longest)
        target = max(_TARGET_SECONDS, affordable)
        fitting = int(records * target / computing)
        self.size = max(self._least, min(fitting, _MAX_GROWTH * self.size, self._most))
