"""Calling built-in functions as the interpreter does."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

import cuecard.interpreter.stdlib  # noqa: F401 - registers the builtins
from cuecard.interpreter.limits import Limits
from cuecard.interpreter.registry import BUILTINS


@dataclass
class Context:
    locale: str = "en"
    constants: dict = field(default_factory=dict)
    now: datetime = datetime(2031, 5, 14, 10, 0, tzinfo=UTC)  # a Wednesday
    seed: int = 0
    limits = Limits()

    @property
    def zone(self):
        return self.now.tzinfo

    def random(self):
        return Random(self.seed)

    def constant(self, name):
        return self.constants.get(name)

    def call(self, name, *arguments, **options):
        builtin = BUILTINS[name]
        named = {builtin.options[option]: value for option, value in options.items()}
        if builtin.contextual:
            arguments = (self, *arguments)
        return builtin.function(*arguments, **named)


call = Context().call
