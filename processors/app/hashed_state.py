"""What counts of a guard, an agent or a subclass of `App` in the fingerprint of a part that refers to it.

Its settings are hashed under the keys and in the order below. Those are stored words, like stable names, and do not
follow the names of the attributes that they are read from.
"""

from collections.abc import Collection, Mapping
from typing import Any

from vouchline.schemas.avro import header
from vouchline.schemas.stable_names import stable_name


def hashed_state(attributes: Mapping[str, Any], own: Collection[str]) -> dict[str, Any]:
    """What stands for an app's `attributes`. `own` names those of a plain `App`; a subclass's count as they are."""
    files = attributes["_files"]
    schemas = attributes["_avro"]
    event = attributes["_event"]
    catalog = attributes["_catalog_builder"].snapshot(attributes["_sensitive"])
    writers = {header(schema): schema for schema in schemas}
    state = {
        "model": attributes["model"],
        "_keyed": event.key is not None,
        "_parts": {name: _stand_in("Part") for name in catalog.parts},
        "_extractions": {name: _stand_in("Extraction") for name in catalog.extractions},
        "knowledge": attributes["knowledge"],
        "_histories": [_stand_in("History") for _ in catalog.histories],
        "_questions": attributes["_questions"],
        "name": attributes["name"],
        "_reading": (event.id, event.key, event.time, event.envelope),
        "_subject": attributes["_subject"],
        "_sensitive": attributes["_sensitive"],
        "_horizon": attributes["_horizon"],
        "_window": attributes["_window"],
        "_topic": attributes["_topic"],
        "_avro": schemas,
        "_output": attributes["_output"],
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
    return state | {name: value for name, value in attributes.items() if name not in own}


def _stand_in(name: str, **fields: Any) -> object:
    """An object that is hashed as one of a class of that name, with these fields."""
    made = stable_name(name, by_value=bool(fields))(type(name, (), {}))()
    vars(made).update(fields)
    return made
