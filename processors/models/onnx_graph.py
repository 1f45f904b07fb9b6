"""Reads an ONNX file, and what its graph says of a classifier's outputs."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from vouchline.schemas.errors import CatalogError

ScoreKind = Literal["probabilities", "logits"]

_PASSING_ON = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KINDS_BY_OPERATOR: dict[str, ScoreKind] = {
    "Softmax": "probabilities",
    "Sigmoid": "probabilities",
    "LogSoftmax": "logits",
}
_KINDS_BY_NAME: dict[str, ScoreKind] = {
    "probabilities": "probabilities",
    "output_probability": "probabilities",
    "logits": "logits",
}


class OnnxGraph:
    """A model, read once with its external data, so that the digests are of exactly what runs.

    Raises:
        CatalogError: The library `onnx` is not installed, or a file cannot be read.
    """

    def __init__(self, path: Path) -> None:
        try:
            import onnx
        except ImportError:
            raise CatalogError(f"running {path.name} needs an extra: pip install 'vouchline[onnx]'") from None
        try:
            data = path.read_bytes()
        except OSError as error:
            raise CatalogError(f"the model {path} cannot be read: {error.strerror}") from None
        try:
            model = onnx.load_model_from_string(data)
            external = [one for one in _within(model, onnx.TensorProto) if one.data_location == one.EXTERNAL]
            onnx.load_external_data_for_model(model, str(path.parent))
            self.content: bytes = model.SerializeToString()
            """The whole model, with its external data in it."""
        except Exception as error:  # protobuf and onnx have errors of their own
            raise CatalogError(f"{path.name} is no ONNX model, or its external data cannot be read: {error}") from None
        self.digests = [sha256(part).hexdigest() for part in (data, *(tensor.raw_data for tensor in external))]
        """Of the file, and of each tensor that is stored outside it."""
        self._graph = model.graph
        self._makers = {output: node for node in model.graph.node for output in node.output}

    def _maker(self, name: str) -> Any:
        """The node that computes a value, past those that only pass it on. None for an input or a constant."""
        node = self._makers.get(name)
        while node is not None and node.op_type in _PASSING_ON:
            node = self._makers.get(node.input[0])
        return node

    def ends_in(self, output: str) -> ScoreKind | None:
        """What an output holds, if its last operator leaves no doubt."""
        node = self._maker(output)
        return None if node is None else _KINDS_BY_OPERATOR.get(node.op_type)

    def declares(self, output: str) -> ScoreKind | None:
        """What an output holds by the conventions of exporters: its name, or that it is a map from classes."""
        node = self._maker(output)
        return "probabilities" if node is not None and node.op_type == "ZipMap" else _KINDS_BY_NAME.get(output)

    def labels(self, output: str) -> list[Any] | None:
        """The class of each of an output's columns, if that output or one with the predicted label names them."""
        for name in (output, *(other.name for other in self._graph.output)):
            node = self._maker(name)
            if node is not None and (labels := _listed_by(node) or self._chosen_among(node)):
                return [label.decode() if isinstance(label, bytes) else label for label in labels]
        return None

    def _chosen_among(self, node: Any) -> list[Any] | None:
        """The constant list, if the node takes from one the entry at the place of the highest score."""
        from onnx.numpy_helper import to_array

        if node.op_type != "ArrayFeatureExtractor" or getattr(self._maker(node.input[1]), "op_type", "") != "ArgMax":
            return None
        constants = (tensor for tensor in self._graph.initializer if tensor.name == node.input[0])
        return next((to_array(tensor).ravel().tolist() for tensor in constants), None)


def _listed_by(node: Any) -> list[Any]:
    """The classes in the attributes of a ZipMap or of a classifier of `ai.onnx.ml`."""
    listings = (attribute for attribute in node.attribute if attribute.name.startswith("classlabels_"))
    return [label for listing in listings for label in (*listing.strings, *listing.ints)]


def _within(message: Any, kind: type) -> Iterator[Any]:
    """All the messages of one kind in a protobuf message, at any depth."""
    if isinstance(message, kind):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for member in [value] if hasattr(value, "ListFields") else value:
                yield from _within(member, kind)
