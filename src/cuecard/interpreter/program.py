"""One version of a bot's program, with what is worked out once for all its conversations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cuecard.agent.tools import Tool
from cuecard.interpreter.limits import Limits
from cuecard.interpreter.schemas import Contract
from cuecard.interpreter.values.types import Value
from cuecard.language.ir import Program, Routine
from cuecard.language.nodes import Scalar, walk
from cuecard.language.project.loader import Source
from cuecard.language.project.settings import Settings
from cuecard.language.project.translations import locales_of
from cuecard.redaction import map_strings, redact, spellings
from cuecard.understanding.locales import nearest, with_register


@dataclass
class Version:
    digest: str
    source: Source
    program: Program
    settings: Settings
    tools: Mapping[str, Tool]
    """The Python functions that scripts can use as tasks."""
    limits: Limits = field(default_factory=Limits)
    constants: dict[tuple[str, str], Value] = field(default_factory=dict)
    """By `constants_locale` and name."""
    contracts: dict[tuple[str, str], Contract] = field(default_factory=dict)
    offered: dict[tuple[str, str], Tool] = field(default_factory=dict)
    """The tasks and dialogs that have been given to a model."""
    mocks: dict[str, Routine] = field(default_factory=dict)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """What must not be stored, in each usual encoding and longest first, by a name that finds it again."""
        env = {f"env.{name}": value for name, value in self.settings.env.items()}
        return spellings(env | {f"tokens.{name}": value for name, value in self.settings.tokens.items()})

    @cached_property
    def literals(self) -> frozenset[str]:
        """The strings that are written out in the scripts."""
        scalars = (node.value for node in walk(tuple(self.source.forms)) if isinstance(node, Scalar))
        return frozenset(value for value in scalars if isinstance(value, str))

    def masked(self, data: Value) -> Value:
        """Plain data without its tokens, for what is stored as it is shown: actions, logs and a model's history."""
        if not self.settings.tokens:
            return data
        tokens = [secret for name, secret in self.secrets.items() if name.startswith("tokens.")]
        return map_strings(data, lambda text: redact(text, tokens))

    @cached_property
    def locales(self) -> tuple[str, ...]:
        return locales_of(self.source)

    def constants_locale(self, locale: str) -> str:
        """The bot's nearest locale. Visitors choose theirs freely, and must not each get a copy of every constant."""
        default: str = self.source.bot["locale"]
        if locale == default:
            return default
        if ranked := nearest(locale, self.locales):
            return with_register(ranked[0], locale)
        # A language that the bot lacks gets the script's own texts, and not their translations into the default.
        return "und" if default in self.source.translations else default
