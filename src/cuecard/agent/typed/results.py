"""What a tool returns, as a model or a script reads it."""

import re
from collections import Counter
from collections.abc import AsyncIterable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from cuecard.messages import Image, as_text, content_part

MAX_ITEMS = 100_000
"""The most that is taken from one iterator, which may have no end."""


class Parts(list[dict[str, Any]]):
    """A result that is more than text: a list of `text` and `image_url` parts."""


class ResultError(ValueError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"the tool ran, but its result {fault}")


def evaluated(result: Any) -> Any:
    """The result as plain data, or as `Parts` if it holds images. A single value, such as a date, stays as it is.

    This runs generators and reads cursors, so it belongs on the tool's own thread.
    """
    if isinstance(result, str | int | Parts | None):
        return result
    if isinstance(result, bytes | bytearray):
        try:
            return result.decode()
        except UnicodeDecodeError:
            raise ResultError("is bytes that are not UTF-8; return text, or an `Image` for a picture") from None
    items: Any = [result] if isinstance(result, Image) else result
    if _is_text_and_images(items):
        return Parts(map(content_part, items))
    images: list[Image] = []

    def convert(value: Any) -> Any:
        if isinstance(value, Image):
            images.append(value)
            return f"[image {len(images)}]"
        if not isinstance(simpler := _simpler(value), Iterator):
            return simpler
        # Each item is converted as it comes, since the next may use it up, as with `itertools.groupby`.
        found = [msgspec.to_builtins(item, enc_hook=convert) for item in islice(simpler, MAX_ITEMS + 1)]
        _check_length(found)
        return found

    try:
        data = msgspec.to_builtins(result, enc_hook=convert)
    except RecursionError:
        raise ResultError("contains itself, or is nested too deep") from None
    if images:
        return Parts([content_part(to_text(data)), *map(content_part, images)])
    return result if isinstance(data, str) else data


async def collected(items: AsyncIterable[Any]) -> list[Any]:
    found = []
    async for item in items:
        found.append(item)
        _check_length(found)
    return found


def to_text(result: Any) -> str:
    """An evaluated result as the model reads it: text as it is, nothing as nothing, and structured data as JSON."""
    if isinstance(result, dict | list | tuple):
        try:
            return as_text(result)
        except (TypeError, UnicodeError):  # a key such as a tuple, or half a surrogate pair
            return str(result)
    return "" if result is None else str(result)


def to_data(result: Any) -> Any:
    """An evaluated result as JSON data."""
    return msgspec.json.decode(msgspec.json.encode(result, enc_hook=_simpler))


def _is_text_and_images(items: Any) -> bool:
    if not isinstance(items, list | tuple) or not all(isinstance(item, str | Image) for item in items):
        return False
    return any(isinstance(item, Image) for item in items)


def _simpler(value: Any) -> Any:
    """One step from a value that msgspec does not know towards JSON. Libraries are known by their methods."""
    cls: Any = type(value)
    if hasattr(cls, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(cls, "to_dicts"):  # polars
        return value.to_dicts()
    if hasattr(cls, "to_pylist"):  # pyarrow
        return value.to_pylist()
    if hasattr(cls, "iterrows"):  # pandas
        numbered = value.index.names == [None] and value.index.dtype.kind == "i"
        frame = value if numbered else value.reset_index()
        frame = frame.set_axis(_distinct(frame.columns), axis="columns")
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    if hasattr(cls, "_asdict"):  # a row of SQLAlchemy
        return value._asdict()
    if hasattr(cls, "keys") and hasattr(cls, "__getitem__"):
        names = list(value.keys())
        if len(set(names)) == len(names):
            return dict(value)
        items = [item for _, item in value.items()] if hasattr(cls, "items") else value
        return dict(zip(_distinct(names), items, strict=True))
    if hasattr(cls, "tolist"):  # numpy, which would give a time as a count of nanoseconds
        is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
        return (value.astype(str) if is_time else value).tolist()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    has_text = cls.__str__ is not object.__str__  # such as a network, whose addresses nobody wants listed
    if isinstance(value, Iterator) or (isinstance(value, Iterable) and not has_text):
        return iter(value)
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if not has_text and re.fullmatch(r"<.* at 0x[0-9a-fA-F]+>", text):
        raise ResultError(f"holds a `{cls.__qualname__}`, which has no text; return a string, a dict or a dataclass")
    return text


def _distinct(names: Iterable[Any]) -> list[Any]:
    """Column names with each repeat numbered, as in `id`, `id_2`. A join often gives two columns one name."""
    found: dict[Any, None] = {}
    counts = Counter[Any]()
    for name in names:
        unique = name
        while unique in found:
            counts[name] += 1
            unique = f"{name}_{counts[name] + 1}"
        found[unique] = None
    return list(found)


def _check_length(items: list[Any]) -> None:
    if len(items) > MAX_ITEMS:
        raise ResultError(f"has more than {MAX_ITEMS:,} items; return fewer")
