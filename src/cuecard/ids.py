"""Random numbers that have to be unique, but not secret.

Asking the system for each would let go of the interpreter's lock, and a busy server then waits to get it back.
"""

from random import Random

from cuecard import forks

_random = Random()  # of our own, so that a program's `random.seed` cannot make it repeat
forks.in_child(_random.seed)


def new_stamp() -> int:
    """A number that fits a database's signed 64-bit column."""
    return _random.getrandbits(56)


def new_id() -> str:
    return _random.randbytes(8).hex()
