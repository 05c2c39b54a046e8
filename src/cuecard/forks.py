"""The program's one hook on `os.fork`. A child has none of its parent's threads, and must leave its sockets alone."""

import gc
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack

_before: list[Callable[[ExitStack], None]] = []
_in_child: list[Callable[[], None]] = []
_forking = threading.Lock()
_entered = ExitStack()


def before(handler: Callable[[ExitStack], None]) -> None:
    """Call `handler` before each fork. What it enters on the stack is left after the fork, in both processes."""
    _before.append(handler)


def in_child(handler: Callable[[], None]) -> None:
    """Call `handler` in each child, to replace its locks, threads and connections."""
    _in_child.append(handler)


def abandon(resource: object) -> None:
    """Never finalise something of the parent's, even at exit: that would close connections that it still uses."""
    cycle = [resource]
    cycle.append(cycle)  # only the garbage collector can free a cycle, and it skips what is frozen
    gc.freeze()


def _prepare() -> None:
    _entered.enter_context(_forking)
    for handler in _before:
        handler(_entered)


def _resume() -> None:
    _entered.pop_all().close()


def _start_child() -> None:
    _resume()
    for handler in _in_child:
        handler()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_start_child)
