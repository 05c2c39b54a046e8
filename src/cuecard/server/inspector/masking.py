"""What the inspector leaves out of all that it keeps and shows."""

import os
import re
from typing import Any

from cuecard.bots.bot import Bot
from cuecard.bots.engine import ScriptEngine
from cuecard.conversations.engine import InboxEngine
from cuecard.conversations.service import EngineFactory
from cuecard.redaction import map_strings, redact, spellings
from cuecard.text import replace_surrogates

KEPT_CHARACTERS = 100_000
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$")
_DATA_URL = re.compile(r"(data:[\w/+.-]{1,100};base64,)[\w+/=]{100,}")


class Mask:
    """Hides a host's secrets, and the private answers that the engine's conversation holds at the time."""

    def __init__(self, host: EngineFactory, engine: InboxEngine | None = None) -> None:
        self._script = engine if isinstance(engine, ScriptEngine) else None
        secrets = spellings({name: os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)})
        self._secrets = {*secrets.values()}
        if isinstance(host, Bot):
            self._secrets.update(host.versions.current.secrets.values())

    @property
    def holds_private_answers(self) -> bool:
        return bool(self._script and self._script.machine.state.private)

    def data(self, data: Any) -> Any:
        """JSON data, masked, and with the content of files and very long texts cut short."""
        return map_strings(self._script.machine.masked(data) if self._script else data, self._text)

    def _text(self, text: str) -> str:
        text = _DATA_URL.sub(r"\1…", redact(replace_surrogates(text), self._secrets))
        if (excess := len(text) - KEPT_CHARACTERS) > 0:
            return f"{text[:KEPT_CHARACTERS]}… ({excess:,} more characters are not kept)"
        return text
