"""The sensors example on the Numenta Anomaly Benchmark, beside a trailing z-score.

Dev is the artificial series and the 1st, 5th, 9th... of each real group, in ASCII order of name; the other 33 are the
evaluation. `--dev` scores dev alone, and repeats the search that chose the settings of both detectors.

Every reading goes through the app, in blocks. An alert counts at its block's last reading, when it could first be
raised. The z-score judges each reading at once. Since neighbouring alerts merge, a detector that always alerts would
score 1, so the table also has the number of alerts.
"""

import argparse
import csv
import json
import time
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import DATA, report
from vouchline.examples import sensors

FOLDER = DATA / "nab"
PUBLISHED = {"trailing z-score": 0.391, "solvi": 0.361}
BLOCK = 24
Z_SETTINGS = (4000, 15)
# A history of more than 168 blocks costs too much for each event.
APP_GRID = list(product((6, 12, 24), (42, 84, 168), (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)))
Z_GRID = list(product((50, 100, 288, 500, 1000, 2000, 4000), (3, 4, 5, 6, 8, 10, 12, 15, 20, 30)))


@dataclass(frozen=True)
class Series:
    name: str
    times: np.ndarray
    values: np.ndarray
    windows: np.ndarray
    """The first and last time of each labelled anomaly."""


def read(dev: bool) -> list[Series]:
    labels, found = json.loads((FOLDER / "labels/combined_windows.json").read_text()), []
    for group in sorted((FOLDER / "data").iterdir()):
        for place, name in enumerate(sorted(f"{group.name}/{file.name}" for file in group.glob("*.csv"))):
            if dev == (group.name.startswith("artificial") or place % 4 == 0):
                _, *rows = csv.reader((FOLDER / "data" / name).read_text().splitlines())
                times, values = zip(*rows, strict=True)
                windows = np.array(labels[name], "datetime64[s]").reshape(-1, 2)
                found.append(Series(name, np.array(times, "datetime64[s]"), np.array(values, float), windows))
    return found


def by_app(series: Series) -> np.ndarray:
    """The places of its alerts."""
    alerts = []
    for start in range(0, len(series.values), BLOCK):
        readings = series.values[start : start + BLOCK].tolist()
        last = start + len(readings) - 1
        event = {"id": f"{series.name}@{last}", "sensor": series.name, "at": str(series.times[last])}
        answer = sensors.app.decide(event | {"readings": readings})["state"]
        if answer.value is None:
            raise RuntimeError(f"{event['id']} got no answer: {answer.reasons}")
        if answer.value == "alert":
            alerts.append(last)
    return np.array(alerts, int)


def by_twin(series: Series, block: int = BLOCK, kept: int = sensors.KEPT, margin: float = sensors.MARGIN) -> np.ndarray:
    """The app's detector in numpy, which is quick enough to search with."""

    def outside(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        # Padding with the first block changes no extreme, as that block is in every window that is not yet full.
        low, high = (sliding_window_view(np.pad(one, (kept, 0), "edge")[:-1], kept) for one in (lows, highs))
        low, high = low.min(1), high.max(1)
        return (lows < low - margin * (high - low)) | (highs > high + margin * (high - low))

    values, starts = series.values, np.arange(0, len(series.values), block)
    ends = np.minimum(starts + block, len(values))
    levels = np.round(np.add.reduceat(values, starts) / (ends - starts), 6)
    alerts = outside(np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)) | outside(levels, levels)
    return (ends - 1)[sensors.WARM_UP :][alerts[sensors.WARM_UP :]]


def by_z_score(series: Series, window: int, threshold: float) -> np.ndarray:
    values, places = series.values - series.values[0], np.arange(len(series.values))
    first = np.maximum(places - window, 0)
    sums = (np.r_[0, np.cumsum(power)] for power in (values, values**2))
    mean, square = ((total[places] - total[first]) / np.maximum(places - first, 1) for total in sums)
    return np.flatnonzero(abs(values - mean) > threshold * (np.sqrt(np.maximum(square - mean**2, 0)) + 1e-9))


def score(data: list[Series], alerts: list[np.ndarray]) -> dict[str, float]:
    """Pooled. The first 15% of a series is dropped, and alerts within a hundredth of its length are one event."""
    count = Counter[str]()
    for series, places in zip(data, alerts, strict=True):
        length = len(series.values)
        start = int(0.15 * length)
        places, windows = places[places >= start], series.windows[series.windows[:, 1] >= series.times[start]]
        inside = (windows[:, :1] <= series.times[places]) & (series.times[places] <= windows[:, 1:])
        events = np.cumsum(np.diff(places, prepend=-length) > length / 100)
        count.update(windows=len(windows), found=int(inside.any(1).sum()), alerts=len(places))
        count.update(events=len(set(events)), touching=len(set(events[inside.any(0)])))
    recall, precision = count["found"] / count["windows"], count["touching"] / max(count["events"], 1)
    return {"f1": round(2 * precision * recall / (precision + recall or 1), 3), **count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="score the dev series, and search the settings on them")
    dev = parser.parse_args().dev
    data, started = read(dev), time.process_time()
    alerts = [by_app(series) for series in data]
    seconds = round(time.process_time() - started, 1)
    scores = {"app": score(data, alerts), "z_score": score(data, [by_z_score(one, *Z_SETTINGS) for one in data])}
    figures = scores | {"series": len(data), "readings": sum(len(one.values) for one in data), "cpu_seconds": seconds}
    figures["equal_to_twin"] = sum(map(np.array_equal, alerts, map(by_twin, data)))
    table = [
        [name, one["f1"], f"{one['found']} of {one['windows']}", f"{one['touching']} of {one['events']}", one["alerts"]]
        for name, one in zip(("the app", "trailing z-score"), scores.values(), strict=True)
    ]
    if dev:
        for name, detect, grid in (("best_app", by_twin, APP_GRID), ("best_z_score", by_z_score, Z_GRID)):
            f1s = [score(data, [detect(series, *settings) for series in data])["f1"] for settings in grid]
            figures[name] = grid[np.argmax(f1s)]
    else:
        table += [[f"{name}, as published", f1, "", "", ""] for name, f1 in PUBLISHED.items()]
    report([["dev" if dev else "evaluation", "F1", "windows found", "events in a window", "alerts"], *table], figures)


if __name__ == "__main__":
    main()
