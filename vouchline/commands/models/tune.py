"""`models export` and `models tune`: making a new model. The work is in two modules that need the extra `train`."""

import logging
from argparse import Namespace
from pathlib import Path
from random import Random

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.commands.cli.rows import GoodRows
from vouchline.commands.models.export import import_training, print_exported, require_empty
from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.documents.targets import targets
from vouchline.processors.documents.token_windows import Windows
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.extractor import Marked
from vouchline.processors.quoting.extracted_fact import CONTEXT
from vouchline.processors.quoting.extractor_chain import Chain
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.training.examples import ExampleReader
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")


def tune(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    require_empty(folder)
    labelled, tuning = _labelled(load_app(arguments.app), arguments.file), import_training("span_tuning")
    model, tokenizer = tuning.start(arguments.base, arguments.seed)
    windows, random = Windows(tokenizer), Random(arguments.seed)
    shown = [target for about, marked in labelled for target in targets(windows, about, marked, random)]
    model = tuning.tune(model, shown, arguments.epochs, arguments.rate, arguments.lora, arguments.seed)
    model.save_pretrained(folder)  # first, so that a failed export costs no tuning
    tokenizer.save(str(folder / "tokenizer.json"))
    print_exported(import_training("onnx_export").export(model, tokenizer, "span", folder), folder)
    print_lines([f"Use it as SpanModel({str(folder)!r}), and calibrate a promise on other texts than these"])
    return OK


def _labelled(app: App, file: str) -> list[tuple[str, Marked]]:
    """Each text with the question that is put to it."""
    pipeline, plan = compiled(app).pipeline, compiled(app).plan
    chains = {name: extraction.chain for name, extraction in plan.extractions.items()}
    chains |= {one.name: one.learning.using for one in plan.learned if isinstance(one.learning.using, Chain)}
    if not chains:
        raise VouchlineError(f"{app.name} has no spans to tune for; declare one with extract(), or learn a Quote")
    reader = ExampleReader(pipeline, compiled(app).event.id)
    reader._kinds |= {name: extraction.kind for name, extraction in plan.extractions.items()}
    examples = list(rows := GoodRows(file, reader.columns, reader.read, app))
    if rows.refused:
        raise VouchlineError(f"nothing was tuned, as {rows.refused} of the rows could not be read")
    live, found = LiveContext(ModelRegistry(pipeline.plan, pipeline.manifest), MemoryStore()), []
    for case, _ in examples:
        case.facts[CONTEXT] = live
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
