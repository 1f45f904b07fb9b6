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


class Network:
    """Nothing is fetched or read until it is used, so an app loads, and replays, without its models."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.source = os.fspath(source)

    def file(self, *names: str) -> Path:
        """The first of `names` that the model has."""
        if Path(self.source).is_dir():
            found = next((path for name in names if (path := Path(self.source, name)).is_file()), None)
        else:
            found = self._fetch(names)
        if found is None:
            raise CatalogError(f"the model {self.source} is no folder or hub model with the file {' or '.join(names)}")
        return found

    def _fetch(self, names: Sequence[str]) -> Path | None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        for name in names:
            try:
                cached = try_to_load_from_cache(self.source, name)
                if cached is None or isinstance(cached, str):  # else the hub has said that there is no such file
                    return Path(cached or hf_hub_download(self.source, name))
            except errors.LocalEntryNotFoundError:
                raise Unavailable(f"cannot download {name} of {self.source}; name a folder that holds it") from None
            except (errors.EntryNotFoundError, errors.RepositoryNotFoundError, errors.HFValidationError):
                continue
        return None

    @cached_property
    def _files(self) -> tuple[Path, Path]:
        return self.file("onnx/model.onnx", "model.onnx"), self.file("tokenizer.json")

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

    def run(self, texts: Sequence[tuple[str] | tuple[str, str]]) -> list[Floats]:
        """The first output for each text, or pair of texts. Those of one length go together, so none is padded."""
        session, tokenizer = self._loaded
        encoded = [tokenizer.encode(*(text[:_MAX_CHARACTERS] for text in pair)) for pair in texts]
        wanted, outputs = [given.name for given in session.get_inputs()], dict[int, Floats]()
        order = sorted(range(len(encoded)), key=lambda index: len(encoded[index]))
        for length, group in groupby(order, lambda index: len(encoded[index])):
            same, step = list(group), max(_TOKENS_AT_ONCE // max(length, 1), 1)
            for some in (same[start : start + step] for start in range(0, len(same), step)):
                ids = np.array([encoded[index].ids for index in some], np.int64)
                types = np.array([encoded[index].type_ids for index in some], np.int64)
                feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}
                outputs |= zip(some, session.run(None, {name: feed[name] for name in wanted})[0], strict=True)
        return [outputs[index] for index in range(len(encoded))]
