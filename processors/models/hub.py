"""Finds, downloads and runs an ONNX transformer and its tokenizer, from a folder or a model hub."""

import logging
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vouchline.schemas.errors import CatalogError, Unavailable

Floats = NDArray[np.floating[Any]]
log = logging.getLogger("vouchline")

MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * MAX_TOKENS  # the tokenizer would work through all of a long text before cutting it
_SPECIAL_TOKENS = 8  # more than any tokenizer puts around a pair
_MAX_BATCH_TOKENS = 512
_RUN_OVERHEAD_TOKENS = 12
"""The fixed cost of a run, in tokens: each reads all the weights. So much padding is worth it to save a run."""
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_GRAPH_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
_WITHOUT_CONFIGURATION = ("Xenova/all-MiniLM-L6-v2",)
"""The hub need not be asked about these, so they run offline once their graph is on disk."""

MODEL_DIR = "VOUCHLINE_MODEL_DIR"
"""The environment variable that names a folder of models. Its subfolder OWNER/NAME replaces that hub model."""


class _ModelFiles(NamedTuple):
    graph: Path
    tokenizer: Path


class _LoadedModel(NamedTuple):
    session: Any
    """An `onnxruntime.InferenceSession`."""
    tokenizer: Any
    """A `tokenizers.Tokenizer`."""


class Network:
    """An ONNX transformer with its tokenizer. `source` is a folder or a hub name.

    Nothing is downloaded or read until it is used, so an app can be loaded and replayed without its models.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.source = os.fspath(source)

    @property
    def folder(self) -> Path | None:
        """The local folder that holds the model, or None if it comes from the hub."""
        for path in (Path(self.source), Path(os.environ.get(MODEL_DIR, ""), self.source)):
            if path.is_dir():
                return path
        return None

    @property
    def on_disk(self) -> bool:
        """Whether it can run without a download."""
        return bool(self._find(_GRAPH_FILES, fetch=False) and self._find([_TOKENIZER_FILE], fetch=False))

    @property
    def is_loaded(self) -> bool:
        return "_loaded" in self.__dict__

    def pull(self) -> dict[str, Path]:
        """Download the files that it needs to run, and return their paths by their names in a model's folder."""
        paths = [*self._files, self._find(["config.json"])]
        return {path.name: path for path in paths if path} | self.encoder_configuration()

    def encoder_configuration(self) -> dict[str, Path]:
        """Those of an encoder's two files of configuration that it has, by their names."""
        found = {}
        for name in (POOLING_FILE, PROMPTS_FILE):
            try:
                found[name] = self._find([name], fetch=self.source not in _WITHOUT_CONFIGURATION)
            except Unavailable:  # some mirrors refuse what does not exist
                log.warning("the hub does not say whether %s has %s, so it is used without", self.source, name)
        return {name: path for name, path in found.items() if path}

    def file(self, *names: str) -> Path:
        """The path of the first of `names` that the model has, downloaded if need be. Raises if it has none."""
        if (found := self._find(names)) is None:
            raise CatalogError(f"the model {self.source} is no folder or hub model with the file {' or '.join(names)}")
        return found

    def _find(self, names: Sequence[str], fetch: bool = True) -> Path | None:
        """Like `file`, but returns None if there is none. Without `fetch` it looks only on disk."""
        if folder := self.folder:
            return next((path for name in names if (path := folder / name).is_file()), None)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        for name in names:
            try:
                cached = try_to_load_from_cache(self.source, name)
                # `cached` is a path, None if the hub has not been asked, or a marker that it has no such file.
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
    def _files(self) -> _ModelFiles:
        return _ModelFiles(self.file(*_GRAPH_FILES), self.file(_TOKENIZER_FILE))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the graph and tokenizer files."""
        digests = []
        for path in self._files:
            with path.open("rb") as file:
                digests.append(file_digest(file, "sha256").hexdigest()[:16])
        return "".join(digests)

    @cached_property
    def _loaded(self) -> _LoadedModel:
        """The ONNX session and the tokenizer, loaded on first use."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        files = self._files
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more cores are used by running more workers
        try:
            session = onnxruntime.InferenceSession(str(files.graph), options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(str(files.tokenizer))
        except Exception as error:
            raise CatalogError(f"the model {self.source} cannot be loaded: {error}") from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return _LoadedModel(session, tokenizer)

    @property
    def tokenizer(self) -> Any:
        """The model's tokenizer. It is shared, so copy it before changing its settings."""
        return self._loaded.tokenizer

    @property
    def metadata(self) -> dict[str, str]:
        """The texts that its maker stored in the graph, by key."""
        return dict(self._loaded.session.get_modelmeta().custom_metadata_map)

    @cached_property
    def _inputs(self) -> list[str]:
        """The names of the inputs that the graph takes."""
        wanted = [given.name for given in self._loaded.session.get_inputs()]
        if unknown := [name for name in wanted if name not in _INPUTS]:
            raise CatalogError(f"the model {self.source} takes {unknown[0]}; it may take only {', '.join(_INPUTS)}")
        return wanted

    def outputs(self, ids: Sequence[Sequence[int]], types: Sequence[Sequence[int]]) -> dict[str, Floats]:
        """Run one batch of token ids and token type ids, and return every output by name.

        Shorter rows are padded to the longest, and the padding is masked.
        """
        session = self._loaded.session
        lengths = np.array([len(row) for row in ids])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        feed = {name: is_token.astype(np.int64) for name in _INPUTS}
        feed["input_ids"][is_token] = list(chain(*ids))
        feed["token_type_ids"][is_token] = list(chain(*types))
        results = session.run(None, {name: feed[name] for name in self._inputs})
        return dict(zip((output.name for output in session.get_outputs()), results, strict=True))

    def fits(self, text: str, *second: str) -> bool:
        """Whether `run` reads all of a text, alone or as the first of a pair."""
        pair = text, *second
        if sum(map(len, pair)) <= MAX_TOKENS - _SPECIAL_TOKENS and all(map(str.isascii, pair)):
            return True  # no token is shorter than a character
        if len(text) > _MAX_CHARACTERS:
            return False
        alone = self.tokenizer.encode(text)
        if alone.overflowing or not second:
            return not alone.overflowing
        return bool(self.tokenizer.encode(*pair).sequence_ids.count(0) == alone.sequence_ids.count(0))

    def run(self, texts: Sequence[tuple[str] | tuple[str, str]]) -> list[Floats]:
        """Return the model's first output for each text or pair of texts, cut if it does not fit.

        Batching does not change the results.
        """
        encoded = [self.tokenizer.encode(*(text[:_MAX_CHARACTERS] for text in pair)) for pair in texts]
        lengths = list(map(len, encoded))
        padding = _RUN_OVERHEAD_TOKENS if "attention_mask" in self._inputs else 0  # padding needs a mask
        outputs: dict[int, Floats] = {}
        for batch in batches(lengths, padding):
            results = self.outputs([encoded[at].ids for at in batch], [encoded[at].type_ids for at in batch])
            for at, output in zip(batch, next(iter(results.values())), strict=True):
                # An output with one vector per token has vectors for the padding too.
                outputs[at] = output[: lengths[at]] if output.ndim == 2 else output
        return [outputs[at] for at in range(len(encoded))]


def batches(lengths: Sequence[int], padding: int) -> Iterator[list[int]]:
    """Group rows of similar length, and yield each group as indexes into `lengths`.

    A longer row joins a batch if that adds at most `padding` tokens of padding to the rows already in it.
    """
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch:
            added_padding = (lengths[at] - lengths[batch[-1]]) * len(batch)
            size = lengths[at] * (len(batch) + 1)
            if added_padding > padding or size > _MAX_BATCH_TOKENS:
                yield batch
                batch = []
        batch.append(at)
    if batch:
        yield batch
