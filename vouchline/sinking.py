"""The sink role: an app's topics, loaded into its DuckDB file."""

from pathlib import Path
from threading import Event

from vouchline.processors.app import App
from vouchline.sinks.meter import Meter
from vouchline.streams.reading import Reader


def sink(app: App, reader: Reader, store: Path, meter: Meter, stopping: Event) -> None:
    raise NotImplementedError
