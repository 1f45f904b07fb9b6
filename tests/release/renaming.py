"""Plays golden stories on a Vouchline in which all that is not public has another name, and prints their versions."""

import json
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType

PUBLIC = ["vouchline", *(f"vouchline.{name}" for name in ("deciders", "extractors", "guard", "agent"))]


def is_ours(module):
    return module.partition(".")[0] == "vouchline" and not module.startswith("vouchline.examples")


def renamed(code, public):
    """A function takes its names from its code."""
    inner = tuple(renamed(one, public) if isinstance(one, CodeType) else one for one in code.co_consts)
    if code.co_qualname.partition(".")[0] in public and "<locals>" not in code.co_qualname:
        return code.replace(co_consts=inner)
    name = code.co_name if code.co_name.startswith("<") else f"renamed_{code.co_name}"
    return code.replace(co_consts=inner, co_name=name, co_qualname=f"renamed.{code.co_qualname}")


def rename_on_import(public):
    get_code, exec_module = SourceFileLoader.get_code, SourceFileLoader.exec_module

    def renamed_code(loader, name):
        return renamed(get_code(loader, name), public) if is_ours(name) else get_code(loader, name)

    def rename_classes(loader, module):
        exec_module(loader, module)
        for cls in list(vars(module).values()) if is_ours(module.__name__) else ():
            if isinstance(cls, type) and cls.__module__ == module.__name__ and cls.__name__ not in public:
                cls.__name__ = cls.__qualname__ = f"Renamed{cls.__name__}"
                cls.__module__ = "vouchline.moved"

    SourceFileLoader.get_code, SourceFileLoader.exec_module = renamed_code, rename_classes


def main(stories):
    golden = Path(__file__).parents[1] / "fixtures" / "golden" / "public_names_in_an_app.jsonl"
    rename_on_import({name for names in json.loads(golden.read_text())["inputs"].values() for name in names})
    recording = import_module("tests.fixtures.record_golden")
    question = type(import_module("vouchline.examples.refunds").outcome)
    function = import_module("vouchline.schemas.stable_names").hashed_name
    print(json.dumps([function.__name__, question.__name__, question.__module__]))
    for name in stories:
        kept = recording.read(recording.GOLDEN / f"{name}.jsonl")
        with TemporaryDirectory() as scratch, recording.played(name, Path(scratch), kept) as recorder:
            print(json.dumps({"manifests": recorder.manifests, "notes": recorder.notes}))


if __name__ == "__main__":
    main(sys.argv[1:])
