"""`models`: the ONNX models that an app runs, and making new ones."""

import logging
import shutil
from argparse import Namespace
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import print_json, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app import App
from vouchline.processors.catalog.loading import load_app
from vouchline.processors.documents.chain import Chain
from vouchline.processors.documents.extraction import AROUND
from vouchline.processors.documents.protocol import Marked
from vouchline.processors.documents.spans import SpanModel
from vouchline.processors.documents.targets import targets
from vouchline.processors.documents.token_windows import Windows
from vouchline.processors.evaluation import evaluate
from vouchline.processors.learning.examples import ExampleReader
from vouchline.processors.learning.live import Live
from vouchline.processors.learning.model import task_of
from vouchline.processors.learning.models import Models
from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.processors.models.hub import MODEL_DIR, Network
from vouchline.processors.state import Memory
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")

_DEEPEST = 8


class _Use(NamedTuple):
    by: str
    holder: Any
    """The decider, extractor or encoder that runs it."""
    network: Network


def models(arguments: Namespace) -> int:
    actions = {"list": _list, "pull": _pull, "check": _check, "export": _export, "tune": _tune}
    return actions[arguments.action](arguments)


def _list(arguments: Namespace) -> int:
    for source, uses in _by_source([*_defaults(), *_named(arguments.app, [])]).items():
        users, there = list(dict.fromkeys(use.by for use in uses)), uses[0].network.on_disk
        if arguments.json:
            print_json({"model": source, "on_disk": there, "used_by": users})
        else:
            print_lines([f"{source:<40}  {'on disk' if there else 'missing'}  {', '.join(users)}"])
    return OK


def _pull(arguments: Namespace) -> int:
    status = OK
    for source, (use, *_) in _chosen(arguments).items():
        try:
            files = use.network.pull()
        except VouchlineError as error:
            print_lines([f"FAILED: {error}"])
            status = FOUND
            continue
        if arguments.into and Path(source).is_dir():
            print_lines([f"{source} is a folder that the app names, so copy it with the app"])
        else:
            place = _copy(files, arguments.into / source) if arguments.into else files[1].parent
            print_lines([f"{source} is in {place}"])
    if arguments.into:
        log.info("set %s to that folder wherever the app runs", MODEL_DIR)
    return status


def _copy(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:  # whole or not at all, as a worker may be reading there
        shutil.copyfile(file, folder / ".draft").replace(folder / file.name)
    return folder


def _check(arguments: Namespace) -> int:
    faults = []
    for source, uses in _chosen(arguments).items():
        faults.append(fault := next(filter(None, map(_fault, uses)), None))
        print_lines([f"FAILED: {source}: {fault}" if fault else f"Passed: {source}, {uses[0].network.fingerprint}"])
    return FOUND if any(faults) else OK


def _fault(use: _Use) -> str | None:
    try:
        if not use.network.on_disk:
            if use.network.folder:
                use.network.pull()  # which says what is missing
            return "it is not on disk; `vouchline models pull` fetches a hub's model"
        if not all(np.isfinite(one).all() for one in use.network.run([("Is it?", "Yes."), ("It runs. " * 100,)])):
            return "it gives numbers that are not finite"
        if isinstance(use.holder, SpanModel):
            use.holder._scores("Is it?", "It runs. " * 200, ())  # a full window, and not its retriever
        elif isinstance(use.holder, SentenceEncoder):
            if len({len(use.holder([text])[0]) for text in ("One.", "One, two, three.")} - {1}) != 1:
                return "it is no encoder, as it gives no vector of one size"
        else:
            getattr(use.holder, "warm", tuple)()
    except VouchlineError as error:
        return str(error)
    except Exception as error:  # onnxruntime's have no common root
        return f"it does not run: {error}"
    return None


def _chosen(arguments: Namespace) -> dict[str, list[_Use]]:
    uses = _named(arguments.app, arguments.model) if arguments.app or arguments.model else _defaults()
    if not uses:
        log.info("%s uses no ONNX model", arguments.app)
    return _by_source(uses)


def _by_source(uses: list[_Use]) -> dict[str, list[_Use]]:
    found: dict[str, list[_Use]] = {}
    for use in uses:
        found.setdefault(use.network.source, []).append(use)
    return found


def _defaults() -> list[_Use]:
    holders: dict[str, Any] = {
        "Head and Retriever": SentenceEncoder(DEFAULT_ENCODER),
        "CrossEncoder": CrossEncoder(),
        "SpanModel": SpanModel(),
    }
    return [_Use(f"default of {by}", holder, holder._network) for by, holder in holders.items()]


def _named(app: str | None, sources: list[str]) -> list[_Use]:
    users: list[tuple[str, Any]] = []
    wordless = set[str]()  # a Head holds an encoder even where it has no text to give it
    if app:
        plan = load_app(app)._pipeline.plan
        users += [(name, extraction.chain) for name, extraction in plan.extractions.items()]
        users += [(one.name, (one.learning.using, one.learning.slow)) for one in plan.learned]
        wordless = {one.name for one in plan.learned if "text" not in task_of(one).inputs.values()}
    found = [use for name, user in users for use in _within(name, user, None, set(), 0)]
    found = [use for use in found if not (use.by in wordless and isinstance(use.holder, SentenceEncoder))]
    return found + [_Use("", None, Network(source)) for source in sources]


def _within(by: str, thing: Any, holder: Any, seen: set[int], depth: int) -> Iterator[_Use]:
    """Found by looking, so that ensembles and a user's own deciders need declare nothing."""
    if isinstance(thing, Network):
        yield _Use(by, holder, thing)
    elif depth < _DEEPEST and id(thing) not in seen and not isinstance(thing, type | ModuleType | App):
        seen.add(id(thing))
        if isinstance(thing, list | tuple | Mapping):
            parts = thing.values() if isinstance(thing, Mapping) else thing
        else:
            parts, holder = getattr(thing, "__dict__", {}).values(), thing
        for part in list(parts):
            yield from _within(by, part, holder, seen, depth + 1)


def _export(arguments: Namespace) -> int:
    _require_empty(arguments.folder)
    exporting = _extra("exporting")
    _exported(exporting.export(*exporting.load(arguments.source, arguments.kind), arguments.folder), arguments.folder)
    return OK


def _tune(arguments: Namespace) -> int:
    _require_empty(folder := arguments.folder)
    labelled, tuning = _labelled(load_app(arguments.app), arguments.file), _extra("tuning")
    model, tokenizer = tuning.start(arguments.base, arguments.seed)
    windows, random = Windows(tokenizer), Random(arguments.seed)
    shown = [target for about, marked in labelled for target in targets(windows, about, marked, random)]
    model = tuning.tune(model, shown, arguments.epochs, arguments.rate, arguments.lora, arguments.seed)
    model.save_pretrained(folder)  # first, so that a failed export costs no tuning
    tokenizer.save(str(folder / "tokenizer.json"))
    _exported(_extra("exporting").export(model, tokenizer, "span", folder), folder)
    print_lines([f"Use it as SpanModel({str(folder)!r}), and calibrate a promise on other texts than these"])
    return OK


def _labelled(app: App, file: str) -> list[tuple[str, Marked]]:
    """Each text with the question that is put to it."""
    pipeline, plan = app._pipeline, app._pipeline.plan
    chains = {name: extraction.chain for name, extraction in plan.extractions.items()}
    chains |= {one.name: one.learning.using for one in plan.learned if isinstance(one.learning.using, Chain)}
    if not chains:
        raise VouchlineError(f"{app.name} has no spans to tune for; declare one with extract(), or learn a Quote")
    reader = ExampleReader(pipeline, app._reading[0])
    reader._kinds |= {name: extraction.kind for name, extraction in plan.extractions.items()}
    examples = list(rows := GoodRows(file, reader.columns, reader.read, app))
    if rows.refused:
        raise VouchlineError(f"nothing was tuned, as {rows.refused} of the rows could not be read")
    live, found = Live(Models(pipeline), Memory()), []
    for case, _ in examples:
        case.facts[AROUND] = live
    for name, chain in chains.items():
        evaluate(plan, (chain.source,), [case for case, _ in examples])
        given = [(case.facts.get(chain.source), answers[name]) for case, answers in examples if name in answers]
        marked = [chain._marked(text, answer) for text, answer in given if text and text.strip()]
        usable = [(chain.wanted.about, one) for one in marked if one.spans or not one.answers]
        log.info("%s: %s texts, and %s left out as they lack their label", name, len(usable), len(given) - len(usable))
        found += usable
    if not any(marked.spans for _, marked in found):
        raise VouchlineError(f"no row of {file} quotes its text in a column named {' or '.join(chains)}")
    return found


def _exported(difference: float, folder: Path) -> None:
    print_lines([f"The model is in {folder}; its output is within {difference:.1g} of torch's"])


def _require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VouchlineError(f"{folder} is not empty; name a new folder, as workers may be using that one")


def _extra(module: str) -> Any:
    try:
        return import_module(f"vouchline.commands.{module}")
    except ImportError as error:
        raise VouchlineError(f"this needs the extra train ({error}): pip install 'vouchline[train]'") from error
