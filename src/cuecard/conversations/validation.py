"""Input is checked before it is stored, so that nothing in an inbox can jam its conversation."""

from collections.abc import Mapping
from typing import Any, get_args, get_type_hints

import msgspec

from cuecard.errors import ScriptRuntimeError, UsageError, did_you_mean
from cuecard.inputs import AttachmentInput, Input, MessageInput, UserInput
from cuecard.interpreter.values.types import measure
from cuecard.storage.conversations import checked_id
from cuecard.storage.uploads import Upload
from cuecard.understanding.tokens import MAX_TEXT

MAX_INPUT_BYTES = 1_000_000
INPUT_DEPTH = 50

_KINDS = {kind.__struct_config__.tag: (kind, get_type_hints(kind)["payload"]) for kind in get_args(UserInput)}


def checked_input(type: str, payload: Mapping[str, Any], time: float, id: str | None) -> Input:
    if type not in _KINDS:
        raise UsageError(f"there is no input of type `{type}`{did_you_mean(type, _KINDS)}")
    kind, shape = _KINDS[type]
    try:
        measure(payload, INPUT_DEPTH)
        encoded = msgspec.json.encode(msgspec.convert(payload, shape))
        if len(encoded) > MAX_INPUT_BYTES:
            raise ValueError(f"it has {len(encoded):,} bytes, and the limit is {MAX_INPUT_BYTES:,}")
        input: Input = kind(msgspec.json.decode(encoded, type=shape), time=time)
        if isinstance(input, MessageInput) and len(input.payload.text) > MAX_TEXT:
            raise ValueError(f"its text has {len(input.payload.text)} characters, and the limit is {MAX_TEXT}")
    except (msgspec.MsgspecError, ScriptRuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"this {type} cannot be taken: {error}") from None
    if id is not None:
        input.id = checked_id("a message's id", id)
    return input


def check_seen(seen: object) -> None:
    if seen is not None and (type(seen) is not int or seen < 0):
        raise UsageError(f"`seen` is the id of an action, or 0 for none; not {seen!r:.60}")


def detach_upload(input: Input) -> Upload | None:
    """The file in an attachment's data: URL, which gets the file's address in its place."""
    if not (isinstance(input, AttachmentInput) and is_data_url(input.payload.url)):
        return None
    try:
        upload = Upload.from_data_url(input.payload.url)
        if input.from_visitor and input.payload.type != "file":
            _check_content(input.payload.type, upload)
    except ValueError as error:
        raise UsageError(f"this user_attachment cannot be taken: {error}") from None
    input.payload.url = f"uploads/{upload.id}"
    return upload


def _check_content(kind: str, upload: Upload) -> None:
    """Refuse a file that is not the image, audio or video that it is sent as, going by its first bytes."""
    import filetype

    found = filetype.guess_mime(upload.content) or ""
    if kind == "image":
        fits = found.startswith("image/")
    else:  # audio and video share their containers, and not each of their formats has a signature
        fits = (found or upload.content_type).startswith(("audio/", "video/"))
    if not fits:
        raise ValueError(f"it is sent as {kind}, but its content is {found or 'in no format for that'}")


def is_data_url(url: object) -> bool:
    return isinstance(url, str) and url[:5].lower() == "data:"
