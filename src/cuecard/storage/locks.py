"""Locks between the processes that share a store. They are freed when their holder dies."""

import asyncio
import hashlib
import os
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from cuecard.errors import ConflictError, StorageError

POLL_SECONDS = 0.02

if sys.platform == "win32":
    import msvcrt

    def _lock(file: int, offset: int, *, held: bool) -> None:
        os.lseek(file, offset % 2**31, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(file: int, offset: int, *, held: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, offset)


def try_lock(file: int, offset: int) -> bool:
    """Lock one byte, unless another process has."""
    try:
        _lock(file, offset, held=True)
    except (BlockingIOError, PermissionError):
        return False
    return True


class Locks(ABC):
    @asynccontextmanager
    async def hold(self, name: str, *, wait: bool) -> AsyncIterator[None]:
        number = lock_number(name)
        while not await self._take(number):  # nothing announces that another process has let go
            if not wait:
                raise ConflictError("another process is running a turn")
            await asyncio.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            self._release(number)

    @abstractmethod
    async def _take(self, number: int) -> bool: ...

    @abstractmethod
    def _release(self, number: int) -> None: ...


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())


class FileLocks(Locks):
    """An empty file beside the store, in which each name stands for one byte to lock."""

    def __init__(self, store: Path) -> None:
        try:
            self._file = os.open(f"{store}-lock", os.O_RDWR | os.O_CREAT, store.stat().st_mode & 0o666)
        except OSError as error:
            raise StorageError(f"cannot write beside the store {store}: {error.strerror}") from error
        weakref.finalize(self, os.close, self._file)

    async def _take(self, number: int) -> bool:
        return try_lock(self._file, number)

    def _release(self, number: int) -> None:
        _lock(self._file, number, held=False)
