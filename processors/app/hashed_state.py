"""What counts of a guard, an agent or a subclass of `App` in the fingerprint of a part that refers to it.

Its settings are hashed under the keys and in the order below. Those are stored words, like stable names, and do not
follow the names of the attributes that they are read from.
"""

from collections.abc import Collection
from typing import Any

from vouchline.schemas.avro import header
from vouchline.schemas.stable_names import stable_name


def hashed_state(app: Any, own: Collection[str]) -> dict[str, Any]:
    """`own` names the attributes of a plain `App`. Those that a subclass adds count as they are."""
    files, schemas = app._files, app._avro
    catalog = app._catalog_builder.snapshot(app._sensitive)
    writers = {header(schema): schema for schema in schemas}
    state = {
        "model": app.model,
        "_keyed": app._event.key is not None,
        "_parts": {name: _stand_in("Part") for name in catalog.parts},
        "_extractions": {name: _stand_in("Extraction") for name in catalog.extractions},
        "knowledge": app.knowledge,
        "_histories": [_stand_in("History") for _ in catalog.histories],
        "_questions": app._questions,
        "name": app.name,
        "_reading": (app._event.id, app._event.key, app._event.time, app._event.envelope),
        "_subject": app._subject,
        "_sensitive": app._sensitive,
        "_horizon": app._horizon,
        "_window": app._window,
        "_topic": app._topic,
        "_avro": schemas,
        "_output": app._output,
        "_unframe": _stand_in("Unframer", _reader=schemas[0] if schemas else None, _writers=writers, _registry=None),
        "_in_words": None,
        "_memory": _stand_in("Memory"),
        "_file": files.source,
        "_fitted": files.model,
        "_store": files.store,
        "_key": files.notary_key,
        "_public_key": files.public_key,
        "_fit": None,
    }
    return state | {name: value for name, value in vars(app).items() if name not in own}


def _stand_in(name: str, **fields: Any) -> object:
    """An object that is hashed as one of a class of that name, with these fields."""
    made = stable_name(name, by_value=bool(fields))(type(name, (), {}))()
    vars(made).update(fields)
    return made
