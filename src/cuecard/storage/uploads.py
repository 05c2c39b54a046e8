"""The files that users send. Each is kept once for its conversation, and all else holds only its address.

That is `uploads/ID`, relative to the conversation's own address, which is a password and must not travel with a file.
"""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from cuecard.errors import TooLargeError
from cuecard.storage.conversations import ConversationRow, lock_row
from cuecard.storage.database import Connection

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)
_ROW_BYTES = 1000
"""What an upload counts for at least, so that the quota also bounds their number."""


class Upload(Struct, frozen=True):
    content_type: str
    """As its sender claims it, without parameters."""
    content: bytes

    @classmethod
    def from_data_url(cls, url: str) -> Upload:
        """Read an RFC 2397 URL, or raise `ValueError`."""
        head, comma, data = url[len("data:") :].partition(",")
        if not comma:
            raise ValueError("its data: URL has no comma")
        media_type, *parameters = (part.strip() for part in head.lower().split(";"))
        content = unquote_to_bytes(data)
        if parameters[-1:] == ["base64"]:
            content = b64decode(b"".join(content.split()), validate=True)
        media_type = media_type or "text/plain"
        return cls(media_type if _MEDIA_TYPE.fullmatch(media_type) else "application/octet-stream", content)

    def to_data_url(self) -> str:
        return f"data:{self.content_type};base64,{b64encode(self.content).decode()}"

    @property
    def id(self) -> str:
        return sha256(f"{self.content_type},".encode() + self.content).hexdigest()[:32]


def put(connection: Connection, row: ConversationRow, upload: Upload, quota: int) -> None:
    id, size = upload.id, max(len(upload.content), _ROW_BYTES)
    lock_row(connection, row.key)
    others = "SELECT coalesce(sum(size), 0) FROM uploads WHERE conversation = ? AND id != ?"
    if connection.execute(others, (row.key, id)).fetchone()[0] + size > quota:
        raise TooLargeError(f"this conversation has no room for more uploads (`upload_bytes` is {quota:,})")
    connection.execute(
        "INSERT INTO uploads VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (row.key, id, size, upload.content_type, upload.content),
    )


def get(connection: Connection, row: ConversationRow, id: str) -> Upload | None:
    """An upload of this conversation or, since a script can remember an address, of another of its user and bot."""
    found = connection.execute(
        "SELECT content_type, content FROM uploads WHERE id = ?"
        " AND conversation IN (SELECT key FROM conversations WHERE key = ? OR (user_id = ? AND bot = ?)) LIMIT 1",
        (id, row.key, row.user_id, row.bot),
    ).fetchone()
    return Upload(*found) if found else None


def exported(connection: Connection, row: ConversationRow) -> dict[str, str]:
    """Each upload as a data: URL, under its address."""
    query = "SELECT id, content_type, content FROM uploads WHERE conversation = ? ORDER BY id"
    return {f"uploads/{id}": Upload(*rest).to_data_url() for id, *rest in connection.execute(query, (row.key,))}
