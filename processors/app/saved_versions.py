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
        if version not in self._tried and (state := self.history.state_of(version)):
            pipeline = None
            with suppress(CatalogError):  # the code has changed since
                if contents := self.history.contents(state):
                    pipeline = self._with_tables(contents).pipeline
            self._tried[version] = pipeline if pipeline and pipeline.version == version else None
        return self._tried.get(version) is not None

    def use(self, version: str, /) -> Pipeline:
        pipeline = self._tried[version]
        assert pipeline
        return pipeline

    def fits(self, _version: str, /) -> Collection[str]:
        return [fit] if (fit := self._fit()) else []
