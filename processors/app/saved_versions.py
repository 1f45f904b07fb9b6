"""The versions of an app that differ from it only by decision tables that were saved in the console."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from vouchline.processors.deploys.table_history import TableHistory
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.schemas.errors import CatalogError


class SavedVersions:
    """The `Catalogs` under which an app replays: its own, and those that its table history gives with its code."""

    def __init__(
        self,
        app: CompiledApp,
        with_tables: Callable[[Mapping[str, bytes]], CompiledApp],
        fit: Callable[[], str | None],
    ) -> None:
        self.history = TableHistory(app)
        self._with_tables = with_tables
        self._fit = fit
        self._tried: dict[str, Pipeline | None] = {app.version: app.pipeline}

    def followed_by(self, app: CompiledApp) -> "SavedVersions":
        """Those of an app that takes over in this process."""
        following = SavedVersions(app, self._with_tables, self._fit)
        following._tried = self._tried | following._tried
        return following

    def has(self, version: str, /) -> bool:
        if version not in self._tried and self.history.state_of(version):
            self._tried[version] = self.found_in(self.history, version)
        return self._tried.get(version) is not None

    def found_in(self, history: TableHistory, version: str) -> Pipeline | None:
        """The stages of a version, if this app's code gives it with the tables that `history` has of it."""
        state = history.state_of(version)
        if state and (contents := history.contents(state)):
            with suppress(CatalogError):  # the code has changed since
                app = self._with_tables(contents)
                return app.pipeline if app.version == version else None
        return None

    def use(self, version: str, /) -> Pipeline:
        pipeline = self._tried[version]
        assert pipeline
        return pipeline

    def fits(self, _version: str, /) -> Collection[str]:
        return [fit] if (fit := self._fit()) else []
