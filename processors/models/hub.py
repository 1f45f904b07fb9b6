"""An ONNX transformer and its tokenizer, from a folder or from a model hub."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vouchline.schemas.errors import CatalogError, Unavailable

Floats = NDArray[np.floating[Any]]

MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * MAX_TOKENS  # the tokenizer would work through all of a long text before cutting it
_TOKENS_AT_ONCE = 512
_CALL = 12
"""Each run reads all the weights from memory, which costs as much as so many tokens do."""
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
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
                # It is neither a path nor None where the hub has said that there is no such file.
                if isinstance(cached, str) or (fetch and cached is None):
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

    @cached_property
    def _inputs(self) -> list[str]:
        wanted = [given.name for given in self._loaded[0].get_inputs()]
        if unknown := [name for name in wanted if name not in _INPUTS]:
            raise CatalogError(f"the model {self.source} takes {unknown[0]}; it may take only {', '.join(_INPUTS)}")
        return wanted

    def outputs(self, ids: Sequence[Sequence[int]], types: Sequence[Sequence[int]]) -> dict[str, Floats]:
        """All of them, by name. Rows that are shorter than the longest are padded, and their padding is masked."""
        session, lengths = self._loaded[0], np.array([len(row) for row in ids])
        real = np.arange(lengths.max()) < lengths[:, None]
        feed = {name: real.astype(np.int64) for name in _INPUTS}
        feed["input_ids"][real], feed["token_type_ids"][real] = list(chain(*ids)), list(chain(*types))
        found = session.run(None, {name: feed[name] for name in self._inputs})
        return dict(zip((output.name for output in session.get_outputs()), found, strict=True))

    def run(self, texts: Sequence[tuple[str] | tuple[str, str]]) -> list[Floats]:
        """The first output for each text, or pair of texts, as it would be for that one alone."""
        encoded = [self.tokenizer.encode(*(text[:_MAX_CHARACTERS] for text in pair)) for pair in texts]
        lengths, outputs = list(map(len, encoded)), dict[int, Floats]()
        for some in batches(lengths, _CALL if "attention_mask" in self._inputs else 0):
            found = self.outputs([encoded[at].ids for at in some], [encoded[at].type_ids for at in some])
            for at, output in zip(some, next(iter(found.values())), strict=True):
                outputs[at] = output[: lengths[at]] if output.ndim == 2 else output  # a vector for each token
        return [outputs[at] for at in range(len(encoded))]


def batches(lengths: Sequence[int], padding: int) -> Iterator[list[int]]:
    """Places in `lengths`. Rows join the next longer ones where that pads them by at most `padding` tokens in all."""
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        too_far = batch and (lengths[at] - lengths[batch[-1]]) * len(batch) > padding
        if too_far or (batch and lengths[at] * (len(batch) + 1) > _TOKENS_AT_ONCE):
            yield batch
            batch = []
        batch.append(at)
    if batch:
        yield batch
