"""The versions of an app that `replay` has at hand: the one that it names, those of --with, and those of --from-git."""

import logging
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from vouchline.commands.audit.checkouts import Address, Checkout, project_of, roots_of
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.introspection.git import check_out
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.source_commits import SourceCommit, sources_of

log = logging.getLogger("vouchline")


class _Loaded(NamedTuple):
    app: App
    checkout: Checkout | None
    """None for an app that has the process to itself."""
    origin: str
    """How it was named, or its commit."""
    saved: Pipeline | None = None
    """The app's stages with tables from its history, if the version is not the app's own."""


class AppVersions:
    """Their modules may have the same names, so one version is in use at a time. Raises VouchlineError."""

    def __init__(self, address: str, others: list[str], from_git: bool) -> None:
        self._directory = Path.cwd()
        self._address = Address.read(address, self._directory)
        self._loaded: dict[str, _Loaded] = {}
        self._copies: dict[str, list[_Loaded]] = defaultdict(list)
        """By version, all that give it. They may differ in what no fingerprint covers."""
        self._fits: dict[str, set[str]] = defaultdict(set)
        self._in_use: Checkout | None = None
        self._leaving, self._folders = ExitStack(), ExitStack()
        self._untried: dict[str, list[SourceCommit]] = {}
        """By version that has been looked for in git, the commits that are left."""
        self._sought = set[str]()
        """The versions that have been looked for in the table histories."""
        self._project = project_of(self._address.file, self._directory)
        self.from_git = from_git
        if from_git and not (self._project / ".git").exists():
            raise VouchlineError(f"--from-git needs the app's git repository, and {self._address.where} is in none")
        try:
            own = Checkout(self._project, self._project, self._directory) if others or from_git else None
            self.app = self._load(own, address)
            """The one that the command names."""
            self._add(self.app, own, address)
            for other in others:
                self._add_given(other)
        except BaseException:
            self.close()
            raise
        self._switch(None)  # the command's other arguments are relative to its own directory

    def close(self) -> None:
        self._switch(None)
        self._folders.close()

    def has(self, version: str) -> bool:
        return version in self._loaded

    def use(self, version: str) -> Pipeline:
        loaded = self._loaded[version]
        self._switch(loaded.checkout)
        return loaded.saved or compiled(loaded.app).pipeline

    def fits(self, version: str) -> Collection[str]:
        return self._fits.get(version, ())

    @property
    def origins(self) -> dict[str, str]:
        """By version, where its code is from."""
        return {version: loaded.origin for version, loaded in self._loaded.items()}

    def fetch(self, version: str, supplements: Mapping[str, bytes]) -> None:
        """Look for a version that is not at hand in the table histories, and with --from-git in its commits."""
        if version not in self._sought:
            self._sought.add(version)
            for loaded in list(self._loaded.values()):
                if not loaded.saved and version not in self._loaded:
                    self._add_with_saved_tables(loaded, version)
        while version not in self._loaded and self._try_next_commit(version, supplements):
            pass

    def _add_with_saved_tables(self, loaded: _Loaded, version: str) -> bool:
        """Returns whether its code gives the version with tables from its own history, or from the named app's."""
        histories = [runtime(app).versions.history for app in (loaded.app, self.app)]
        for history in (one for one in histories if one.state_of(version)):
            self._switch(loaded.checkout)
            saved = runtime(loaded.app).versions
            if pipeline := saved.found_in(history, version):
                origin = f"{loaded.origin}, with {history.folder.name}"
                self._loaded[version] = loaded._replace(origin=origin, saved=pipeline)
                self._copies[version].append(self._loaded[version])
                self._fits[version].update(saved.fits(version))
                return True
        return False

    def other_copies(self, version: str, supplements: Mapping[str, bytes]) -> Generator[None, None, None]:
        """Put each further copy of a version in its place in turn, until the iterator is closed."""
        while self._try_next_commit(version, supplements):
            pass
        first, *others = self._copies[version]
        try:
            for other in others:
                self._loaded[version] = other
                yield
        finally:
            self._loaded[version] = first

    def _try_next_commit(self, version: str, supplements: Mapping[str, bytes]) -> bool:
        """Returns whether there was one."""
        if not self.from_git:
            return False
        if version not in self._untried:
            self._untried[version] = sources_of(version, supplements)
            if not self._untried[version]:
                log.warning("no commit is recorded for catalog %s", version[:12])
        if not self._untried[version]:
            return False
        source = self._untried[version].pop(0)
        try:
            self._add_commit(source, version)
        except VouchlineError as error:
            log.warning("catalog %s is not to be had from commit %s: %s", version[:12], source["commit"][:12], error)
        return True

    def _add_commit(self, source: SourceCommit, version: str) -> None:
        root = Path(self._folders.enter_context(TemporaryDirectory(prefix="vouchline-"))).resolve() / "checkout"
        check_out(self._project, source["commit"], root)
        problem = VouchlineError("the app's file is not in it")
        for address in self._addresses_in(root, source["path"]):
            checkout = Checkout(self._project, root, self._directory)
            try:
                app = self._load(checkout, address)
            except VouchlineError as error:
                problem = error
                continue
            origin = f"commit {source['commit'][:12]}"
            if app.version == version:
                return self._add(app, checkout, origin)
            if self._add_with_saved_tables(_Loaded(app, checkout, origin), version):
                return None
            hint = "it was deployed with uncommitted changes" if source["modified"] else "something outside git differs"
            problem = VouchlineError(f"its code gives catalog {app.version[:12]}, as {hint}")
        raise problem

    def _addresses_in(self, root: Path, recorded: str | None) -> Iterator[str]:
        """The app's present address in another checkout, and then the file that made it at the time."""
        file = self._address.file
        if file is None:
            yield str(self._address)
        files = [root / file.relative_to(self._project)] if file else []
        for one in dict.fromkeys([*files, *([root / recorded] if recorded else [])]):
            if one.is_file():
                yield self._address.at(one)

    def _add_given(self, given: str) -> None:
        path, file = self._directory / given, self._address.file
        if path.is_dir():
            checkout, address = self._in_folder(path.resolve())
        elif (other := Address.read(given, self._directory).file) is not None:
            original, root = roots_of(file or other, other, self._project)
            checkout, address = Checkout(original, root, self._directory), str(path)
        else:
            raise VouchlineError(f"--with takes file.py:app, or the folder of a checkout; {given} is neither")
        try:
            app = self._load(checkout, address)
        except VouchlineError as error:
            raise type(error)(f"--with {given}: {error}") from None
        if app.name != self.app.name:
            raise VouchlineError(f"--with {given} is the app {app.name}, and no version of {self.app.name}")
        self._add(app, checkout, given)

    def _in_folder(self, root: Path) -> tuple[Checkout, str]:
        """The folder may be a copy of the whole repository, or of any folder on the way from there to the app."""
        file = self._address.file
        if file is None:
            top = self._address.where.partition(".")[0]
            is_whole = not ((root / top).is_dir() or (root / f"{top}.py").is_file())
            return Checkout(self._project if is_whole else self._directory, root, self._directory), str(self._address)
        for original in reversed([folder for folder in file.parents if folder.is_relative_to(self._project)]):
            if (twin := root / file.relative_to(original)).is_file():
                return Checkout(original, root, self._directory), self._address.at(twin)
        raise VouchlineError(f"--with {root} has no {file.name} where the app has it; name the file itself")

    def _load(self, checkout: Checkout | None, address: str) -> App:
        self._switch(checkout)
        return checkout.load(address) if checkout else load_app(address)

    def _add(self, app: App, checkout: Checkout | None, origin: str) -> None:
        """Two checkouts may have one catalog and a fitted model each."""
        self._copies[app.version].append(_Loaded(app, checkout, origin))
        self._loaded[app.version] = self._copies[app.version][0]
        if fit := runtime(app).fit_version:
            self._fits[app.version].add(fit)

    def _switch(self, checkout: Checkout | None) -> None:
        if checkout is not self._in_use:
            self._leaving.close()
            self._in_use = None
            if checkout:
                self._leaving.enter_context(checkout.in_use())
            self._in_use = checkout
