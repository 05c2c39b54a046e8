"""One version of a bot's program, with what is worked out once for all its conversations."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, quote_plus

from cuecard.agent.tools import Tool
from cuecard.interpreter.schemas import Contract
from cuecard.interpreter.values.types import Value
from cuecard.language.ir import Program, Routine
from cuecard.language.project.loader import Source
from cuecard.language.project.settings import Settings

SHORTEST_SECRET = 6
MASK = "[secret]"


@dataclass
class Version:
    digest: str
    source: Source
    program: Program
    settings: Settings
    tools: Mapping[str, Tool]
    """The Python functions that scripts can use as tasks."""
    constants: dict[tuple[str, str], Value] = field(default_factory=dict)
    """By locale and name."""
    contracts: dict[tuple[str, str], Contract] = field(default_factory=dict)
    offered: dict[tuple[str, str], Tool] = field(default_factory=dict)
    """The tasks and dialogs that have been given to a model."""
    mocks: dict[str, Routine] = field(default_factory=dict)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """What must not be stored, in each usual encoding and longest first, by a name that finds it again."""
        forms = {
            form: f"{group}.{name}{encoding}"
            for group, values in (("env", self.settings.env), ("tokens", self.settings.tokens))
            for name, value in values.items()
            for encoding, form in _encodings(value).items()
            if min(len(value), len(form)) >= SHORTEST_SECRET
        }
        return {forms[form]: form for form in sorted(forms, key=len, reverse=True)}

    def masked(self, data: Value) -> Value:
        """Plain data without its tokens, for what is stored as it is shown: actions, logs and a model's history."""
        if not self.settings.tokens:
            return data
        if isinstance(data, dict):
            return {self.masked(key): self.masked(item) for key, item in data.items()}
        if isinstance(data, list):
            return list(map(self.masked, data))
        for name, secret in self.secrets.items() if isinstance(data, str) else ():
            data = data.replace(secret, MASK) if name.startswith("tokens.") else data
        return data


def _encodings(secret: str) -> dict[str, str]:
    """In Base64 of a longer text, such as `user:token`, a secret has three spellings, by where it starts."""
    data = secret.encode(errors="replace")
    whole_groups = {f" base64+{skip}": data[skip:][: (len(data) - skip) // 3 * 3] for skip in range(3)}
    forms = {name: b64encode(part).decode() for name, part in (whole_groups | {" base64": data}).items()}
    forms |= {" url": quote(data, safe=""), " query": quote_plus(data, safe="/?:@!$'()*,")}
    return forms | {" json": json.dumps(secret, ensure_ascii=False)[1:-1], "": secret}
