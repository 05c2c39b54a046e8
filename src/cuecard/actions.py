"""The envelope of all that passes between a conversation and its user."""

from datetime import UTC, datetime
from typing import Any

from cuecard.records import Record, recorded


def action(id: int, type: str, payload: Any, time: float, **fields: Any) -> Record:
    """`id` counts a conversation's actions from 1."""
    stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
    return Record(
        {"id": id, "type": type, "payload": recorded(payload), "time": stamp, "delay": 0, "sender": "bot"}
        | recorded(fields)
    )
