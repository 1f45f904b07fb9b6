"""An ONNX transformer and its tokenizer, from a folder or from a model hub."""

import os
from collections.abc import Sequence
from functools import cached_property
from hashlib import file_digest
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vouchline.schemas.errors import CatalogError, Unavailable

Floats = NDArray[np.floating[Any]]

MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * MAX_TOKENS  # the tokenizer would work through all of a long text before cutting it
_TOKENS_AT_ONCE = 512
_GRAPH, _VOCABULARY = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"

MODEL_DIR = "VOUCHLINE_MODEL_DIR"
"""This variable names a folder whose OWNER/NAME is used in place of the hub's model of that name."""


class Network:
    """Nothing is fetched or read until it is used, so an app loads, and replays, without its models."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.source = os.fspath(source)

    @property
    def folder(self) -> Path | None:
        """Where it is, unless it is the hub's."""
        return next(filter(Path.is_dir, (Path(self.source), Path(os.environ.get(MODEL_DIR, ""), self.source))), None)

    @property
    def on_disk(self) -> bool:
        return bool(self._find(_GRAPH, fetch=False) and self._find([_VOCABULARY], fetch=False))

    def pull(self) -> list[Path]:
        """Every file that running it may need."""
        return [*self._files, *filter(None, [self._find(["config.json"])])]

    def file(self, *names: str) -> Path:
        """The first of `names` that the model has."""
        if (found := self._find(names)) is None:
            raise CatalogError(f"the model {self.source} is no folder or hub model with the file {' or '.join(names)}")
        return found

    def _find(self, names: Sequence[str], fetch: bool = True) -> Path | None:
        if folder := self.folder:
            return next((path for name in names if (path := folder / name).is_file()), None)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        for name in names:
            try:
                cached = try_to_load_from_cache(self.source, name)
                if isinstance(cached, str) or (
                    fetch and cached is None
                ):  # else the hub has said that there is no such file
                    return Path(cached or hf_hub_download(self.source, name))
            except errors.LocalEntryNotFoundError:
                raise Unavailable(f"cannot download {name} of {self.source}; name a folder that holds it") from None
            except (errors.EntryNotFoundError, errors.RepositoryNotFoundError, errors.HFValidationError):
                continue
            except errors.HfHubHTTPError as error:
                raise Unavailable(f"the hub refuses {name} of {self.source}: {error}") from None
        return None

    @cached_property
    def _files(self) -> tuple[Path, Path]:
        return self.file(*_GRAPH), self.file(_VOCABULARY)

    @cached_property
    def fingerprint(self) -> str:
        digests = []
        for path in self._files:
            with path.open("rb") as file:
                digests.append(file_digest(file, "sha256").hexdigest()[:16])
        return "".join(digests)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        model, vocabulary = map(str, self._files)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # workers are what spreads over cores
        try:
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(vocabulary)
        except Exception as error:
            raise CatalogError(f"the model {self.source} cannot be loaded: {error}") from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return session, tokenizer

    @property
    def tokenizer(self) -> Any:
        """It is shared, so change only a copy."""
        return self._loaded[1]

    def outputs(self, ids: Sequence[Sequence[int]], types: Sequence[Sequence[int]]) -> dict[str, Floats]:
        """All of them, by name, for rows of tokens of one length."""
        session, tokens = self._loaded[0], np.array(ids, np.int64)
        feed = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.array(types, np.int64),
        }
        wanted = [given.name for given in session.get_inputs()]
        if unknown := [name for name in wanted if name not in feed]:
            raise CatalogError(f"the model {self.source} takes {unknown[0]}; it may take only {', '.join(feed)}")
        found = session.run(None, {name: feed[name] for name in wanted})
        return dict(zip((output.name for output in session.get_outputs()), found, strict=True))

    def run(self, texts: Sequence[tuple[str] | tuple[str, str]]) -> list[Floats]:
        """The first output for each text, or pair of texts. Those of one length go together, so none is padded."""
        encoded = [self.tokenizer.encode(*(text[:_MAX_CHARACTERS] for text in pair)) for pair in texts]
        outputs = dict[int, Floats]()
        order = sorted(range(len(encoded)), key=lambda index: len(encoded[index]))
        for length, group in groupby(order, lambda index: len(encoded[index])):
            same, step = list(group), max(_TOKENS_AT_ONCE // max(length, 1), 1)
            for some in (same[start : start + step] for start in range(0, len(same), step)):
                found = self.outputs([encoded[at].ids for at in some], [encoded[at].type_ids for at in some])
                outputs |= zip(some, next(iter(found.values())), strict=True)
        return [outputs[index] for index in range(len(encoded))]
