"""The shapes of input, checked before it is stored, so that nothing in an inbox can jam its conversation."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cuecard.errors import ScriptRuntimeError, UsageError, did_you_mean
from cuecard.interpreter.values.types import measure
from cuecard.understanding.tokens import MAX_TEXT

MAX_INPUT_BYTES = 1_000_000
INPUT_DEPTH = 50


class _Payload(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class _Message(_Payload):
    text: Annotated[str, Meta(max_length=MAX_TEXT)]
    data: Any = None
    type: str | None = None
    input_type: str | None = None


class _Event(_Payload):
    name: str
    payload: Any = None
    sender: str | None = None


class _Attachment(_Payload):
    type: Literal["image", "audio", "video", "file"]
    url: str
    caption: str | None = None
    metadata: Any = None


class _Location(_Payload):
    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]


_SHAPES = {"user_message": _Message, "user_event": _Event, "user_attachment": _Attachment, "user_location": _Location}


def checked(type: str, payload: Mapping[str, Any]) -> dict[str, Any]:
    if type not in _SHAPES:
        raise UsageError(f"there is no input of type `{type}`{did_you_mean(type, _SHAPES)}")
    try:
        measure(payload, INPUT_DEPTH)
        encoded = msgspec.json.encode(msgspec.convert(payload, _SHAPES[type]))
        if len(encoded) > MAX_INPUT_BYTES:
            raise ValueError(f"it has {len(encoded):,} bytes, and the limit is {MAX_INPUT_BYTES:,}")
        return msgspec.json.decode(encoded, type=dict[str, Any])
    except (msgspec.MsgspecError, ScriptRuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"this {type} cannot be taken: {error}") from None
