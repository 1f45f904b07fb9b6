"""Renaming or moving our own code changes no user's catalog version."""

import inspect
import json
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.fixtures.record_golden import GOLDEN, STORIES, played, read
from tests.release.renaming import PUBLIC, is_ours
from vouchline import App
from vouchline.schemas import stable_names
from vouchline.schemas.stable_names import hashed_name, hashed_qualname, is_hashed_by_value, stable_name

RENAMED = ["agent", "extraction", "free_messages", "guard", "guard_with_a_model", "masks_and_knowledge"]
RENAMED += ["public_names_in_an_app", "subclasses_and_results", "parts_that_refer_to_their_app"]


def is_public(thing):
    """Or a method of a public class, or `Quote[...]`. The surface test keeps those names."""
    first = thing.__qualname__.partition(".")[0].partition("[")[0]
    exported = [getattr(module, first) for module in map(import_module, PUBLIC) if first in module.__all__]
    return "<locals>" not in thing.__qualname__ and any(one.__module__ == thing.__module__ for one in exported)


def unnamed_in(play):
    """Our functions and classes that are hashed under the name that they happen to have."""
    found, declared_name = set(), stable_names.declared_name

    def watched(thing):
        name = declared_name(thing)
        hashing = sys._getframe(1).f_code.co_name in ("hashed_name", "hashed_qualname")
        # A wrapper of ours has the name and the module of the app's function that it wraps.
        if hashing and not name and is_ours(inspect.unwrap(thing).__module__) and not is_public(thing):
            found.add(f"{thing.__module__}:{thing.__qualname__}")
        return name

    with patch.object(stable_names, "declared_name", watched):
        play()
    return found


@pytest.mark.parametrize("name", STORIES)
def test_each_internal_name_that_reaches_a_fingerprint_is_declared(name, tmp_path):
    """What a story decides adds no name, and takes most of its time."""

    def play():
        with (
            patch("tests.fixtures.record_golden.Recorder.decide", side_effect=Declared),
            suppress(Declared),
            played(name, tmp_path, read(GOLDEN / f"{name}.jsonl")),
        ):
            pass

    assert not unnamed_in(play), "give each of these a @stable_name, and never change that"


class Declared(Exception):
    pass


def test_an_internal_name_that_is_not_declared_is_found():
    app = App("shop", import_module("vouchline.solver").app.model)
    app.question("named", bool).rule(lambda id: bool(hashed_qualname))
    assert unnamed_in(lambda: app.version) == {"vouchline.schemas.stable_names:hashed_qualname"}


def test_the_versions_stay_when_every_internal_function_and_class_is_renamed_and_the_classes_move():
    command = [sys.executable, "-m", "tests.release.renaming", *RENAMED]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True)
    renamed, *stories = map(json.loads, done.stdout.splitlines())
    assert renamed == ["renamed_hashed_name", "RenamedQuestion", "vouchline.moved"]
    for name, now in zip(RENAMED, stories, strict=True):
        golden = read(GOLDEN / f"{name}.jsonl")
        assert now == {"manifests": golden["manifests"], "notes": golden["notes"]}, name


def test_a_function_is_hashed_and_called_by_its_stable_name():
    @stable_name("maker.<locals>.first")
    def second(): ...

    assert (hashed_qualname(second), hashed_name(second), second.__name__) == ("maker.<locals>.first", "first", "first")


def test_a_class_names_its_methods_and_a_subclass_inherits_only_being_a_value():
    @stable_name("First", by_value=True)
    class Second:
        def method(self): ...

    class Third(Second): ...

    assert (hashed_name(Second), hashed_qualname(Second().method)) == ("First", "First.method")
    assert (hashed_name(Third), is_hashed_by_value(Third), is_hashed_by_value(App)) == ("Third", True, False)
