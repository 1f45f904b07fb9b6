"""Made-up requests for the refunds app. Run it to print some as JSON Lines."""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any


def requests(count: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """A week of them, in order."""
    chance, monday = random.Random(seed), datetime(2026, 3, 2, 8, tzinfo=UTC)
    for number in range(count):
        asked = monday + timedelta(seconds=number * 6 * 86_400 // count)
        paid = round(chance.lognormvariate(4.1, 0.8) + 1, 2)
        delivered = asked.date() - timedelta(days=int(chance.expovariate(1 / 14)))
        yield {
            "id": f"r{number + 1}",
            "customer": f"c{chance.randrange(count)}",
            "asked": asked.isoformat(),
            "delivered": None if chance.random() < 0.02 else delivered.isoformat(),
            "paid": f"{paid:.2f}",
            "amount": f"{paid * chance.choices([1, 0.5, 1.2], [85, 12, 3])[0]:.2f}",
            "reason": chance.choice(["defective", "wrong item", "changed mind", "changed mind"]),
        }


if __name__ == "__main__":
    for request in requests(int(sys.argv[1]) if sys.argv[1:] else 20):
        print(json.dumps(request))
