"""The fitted model's file: a numpy `.npz` archive of one JSON document and the arrays that it names. No pickle."""

from io import BytesIO
from typing import Any

import numpy as np

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import dump, parse

_ARRAY = "$array"
"""In the document, an object with this key stands for the array of that name in the archive."""


def write_artifact(document: dict[str, Any]) -> bytes:
    """The file's bytes, which are the same for the same document. It may hold JSON values and numpy arrays."""
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise ValueError(f"a {type(value).__name__} is neither JSON nor an array of numbers")
        name = str(len(arrays))
        arrays[name] = value
        return {_ARRAY: name}

    file = BytesIO()
    try:
        text = dump({"format": FORMAT, **document}, fallback=set_aside, inf_nan_mode="strings")
    except ValueError as error:
        raise VouchlineError(f"a decider's state cannot be stored: {error}") from None
    np.savez_compressed(file, document=np.frombuffer(text, np.uint8), **arrays)
    return file.getvalue()


def read_artifact(data: bytes) -> dict[str, Any]:
    """The document that `write_artifact` was given. Raises VouchlineError if it is damaged, or of a later format."""

    def put_back(value: Any) -> Any:
        if type(value) is list:
            return [put_back(item) for item in value]
        if type(value) is not dict:
            return value
        if _ARRAY in value:
            return archive[value[_ARRAY]]
        return {name: put_back(item) for name, item in value.items()}

    try:
        archive = np.lib.npyio.NpzFile(BytesIO(data), allow_pickle=False)
        document: dict[str, Any] = put_back(parse(archive["document"].tobytes()))
        later = document["format"] > FORMAT
    except Exception:  # zipfile, zlib and numpy each have errors of their own
        raise VouchlineError("it is damaged, or no fitted model") from None
    if later:
        raise VouchlineError("it was fitted by a later release of Vouchline; upgrade this one")
    return document
