"""Copy-on-write for lists and maps, so that a loop which changes one takes linear time.

Assignment shares a value, and a write copies the containers on its path. Those copies are *owned*: every reference to
them is known, so later writes change them in place. Code that puts a container anywhere else must `disown` it, or
count that reference with `lend`. Code that only looks at a container *borrows* it, and needs to do neither.
"""

from msgspec import Struct

from cuecard.interpreter.values.types import Value


class _Owned(Struct):
    container: Value
    """Kept so that no other object can be given its id."""
    references: int = 1
    parts: set[int] = set()
    """The ids of the owned containers inside it."""


class Ownership:
    def __init__(self) -> None:
        self._owned: dict[int, _Owned] = {}

    def writable(self, container: Value) -> Value:
        """The container if it is owned and has one reference, or else an owned copy."""
        owned = self._owned.get(id(container))
        if owned and owned.references == 1:
            return container
        copy = type(container)(self.disown(container))
        self._owned[id(copy)] = _Owned(copy)
        return copy

    def extended(self, container: Value, additions: list[Value]) -> Value:
        """A writable list or map with the items of these others added."""
        container = self.writable(container)
        for addition in additions:
            if isinstance(container, list):
                container += addition
            else:
                for key, value in addition.items():
                    self.release(container.get(key))
                    container[key] = value
        return container

    def replace_part(self, container: Value, old: Value, new: Value) -> None:
        """Note that one part has taken the place of another in a writable container."""
        if id(old) in self._owned:
            self.release(old)
        if id(new) in self._owned:
            self._owned[id(container)].parts.add(id(new))

    def lend(self, value: Value) -> Value:
        """Count one more reference to the value, until it is released."""
        if owned := self._owned.get(id(value)):
            owned.references += 1
        return value

    def release(self, value: Value) -> Value:
        """Count one reference less."""
        if owned := self._owned.get(id(value)):
            owned.references -= 1
            if not owned.references:
                self.disown(value)
        return value

    def disown(self, value: Value) -> Value:
        """Never again change this value, or anything inside it, in place."""
        if id(value) in self._owned:
            pending = [id(value)]
            while pending:
                if owned := self._owned.pop(pending.pop(), None):
                    pending += owned.parts
        return value

    def clear(self) -> None:
        self._owned.clear()
