"""How providers differ."""

import re
from functools import cached_property
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from cuecard.errors import UsageError, did_you_mean

OPENAI, CLAUDE, GEMINI, MISTRAL, GROK, ZAI, OLLAMA = "openai", "claude", "gemini", "mistral", "grok", "zai", "ollama"

Api: TypeAlias = Literal["chat", "responses", "messages"]


class Provider(Struct, frozen=True, dict=True):
    """What a provider demands. The defaults suit any server that speaks Chat Completions."""

    url: str = ""
    key_variable: str = ""
    api: Api = "chat"
    suffix: str = ""
    """The end of the base URL, which users may leave out."""
    root: str = ""
    """The path of the API, for a base URL that has none."""
    key_header: str = ""
    """The header that takes the key, if that is not a bearer token."""
    limit_field: str = "max_tokens"
    call_id: str = "(?s).+"
    """The call ids that it accepts."""
    object_root: bool = False
    """Whether the schema of a tool or an answer must be that of one object, and no union."""
    refused: tuple[str, ...] = ()
    """The sampling settings that the model does not take."""
    default_limit: int = 16_000
    """The reply's limit in a format that needs one. It has to leave room for thinking."""
    alternate: bool = False
    """Whether user and assistant must take turns."""
    stream_options: bool = True
    schemas: bool = True
    """Whether it takes a JSON Schema for the answer."""
    echo: bool = True
    """Whether reasoning goes back."""
    placeholder: dict[str, Any] | None = None
    """The reasoning to send with messages and calls that have none of this provider's."""
    embeddings: bool = True
    caching: bool = True
    """Whether to ask for prompt caching, where it must be asked for."""
    name: str = OPENAI
    origin: str = ""
    """The address that serves it, to which its reasoning belongs."""

    @cached_property
    def dialect(self) -> str:
        """All that decides how a message is encoded for it."""
        return f"{self.origin} {self.call_id} {self.echo} {self.placeholder} "


_PLAIN: dict[str, Any] = {"call_id": "[A-Za-z0-9_-]{1,40}"}
_OPENAI: dict[str, Any] = {"limit_field": "max_completion_tokens", "object_root": True, **_PLAIN}
_MISTRAL: dict[str, Any] = {"alternate": True, "call_id": "[A-Za-z0-9]{9}"}
_NO_REASONING = {"message": {"reasoning_content": ""}}
_NO_SIGNATURE = {"calls": [{"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}]}

PROVIDERS = {
    OPENAI: Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "responses", **_OPENAI),
    "azure": Provider("", "AZURE_OPENAI_API_KEY", root="/openai/v1", key_header="api-key", **_OPENAI),
    CLAUDE: Provider(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "messages",
        root="/v1",
        key_header="x-api-key",
        embeddings=False,
        **_PLAIN,
    ),
    GEMINI: Provider(
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        suffix="/openai",
        placeholder=_NO_SIGNATURE,
    ),
    MISTRAL: Provider("https://api.mistral.ai/v1", "MISTRAL_API_KEY", stream_options=False, **_MISTRAL),
    GROK: Provider("https://api.x.ai/v1", "XAI_API_KEY", embeddings=False),
    ZAI: Provider("https://api.z.ai/api/paas/v4", "ZAI_API_KEY", schemas=False),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK_API_KEY", schemas=False, placeholder=_NO_REASONING),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    OLLAMA: Provider("https://ollama.com", "OLLAMA_API_KEY", suffix="/v1"),
    "vllm": Provider("http://localhost:8000/v1"),
    "llamacpp": Provider("http://localhost:8080/v1"),
    "lmstudio": Provider("http://localhost:1234/v1"),
}
ALIASES = {"anthropic": CLAUDE, "google_ai": GEMINI, "microsoft_openai": "azure", "xai": GROK}
_AZURE_OPENAI_HOSTS = (".openai.azure.com", ".openai.azure.us", ".cognitiveservices.azure.com")
_AZURE_SHARED_HOSTS = (".services.ai.azure.com", ".api.cognitive.microsoft.com")
"""These serve other formats too, under other paths."""

# A gateway or a local server can have any model behind it, whose demands show only in its refusals.
_ADAPTATIONS: list[tuple[str, dict[str, Any]]] = [
    (r"alternat(e|ing|ion)\b|after role|consecutive|(call.id|\bids?\b).*\b9\b", _MISTRAL),
    ("stream_options", {"stream_options": False}),
    ("max_completion_tokens.? instead", {"limit_field": "max_completion_tokens"}),
    ("missing.*thought_signature", {"placeholder": _NO_SIGNATURE}),
    ("missing.*reasoning_content|reasoning_content.*(missing|passed back)", {"placeholder": _NO_REASONING}),
    ("reasoning_(content|details)", {"echo": False, "placeholder": None}),
    (
        "response_format.*(unavailable|not supported)|output_(config|format)|invalid schema for response_format",
        {"schemas": False},
    ),
    ("too many (optional )?parameters|schema is too complex|grammar is too large", {"schemas": False}),
    ("maximum allowed number of output tokens", {"default_limit": 4096}),
    ("/v1/responses", {"api": "responses"}),
]
_NOT_TAKEN = "deprecated|unsupported|not (be )?support|n't support|not permitted|cannot both|may only be set to 1"


def adapted(provider: Provider, refusal: str) -> Provider:
    """The provider, changed to meet the demand that its refusal names, if there is one."""
    named = [name for name in ("top_p", "temperature") if name in refusal and name not in provider.refused]
    if named and re.search(_NOT_TAKEN, refusal, re.I):  # one at a time, since some models take either but not both
        return replace(provider, refused=(*provider.refused, named[0]))
    changes = next((changes for pattern, changes in _ADAPTATIONS if re.search(pattern, refusal, re.I)), {})
    return replace(provider, **changes)


def owner(url: str) -> str:
    """The name of the hosted provider whose own address this is, or nothing."""
    scheme, host, path = urlsplit(url)[:3]
    is_openai_path = "/openai" in path or not path.strip("/")
    azure_hosts = _AZURE_OPENAI_HOSTS + _AZURE_SHARED_HOSTS if is_openai_path else _AZURE_OPENAI_HOSTS
    if scheme == "https" and host.lower().removesuffix(":443").endswith(azure_hosts):
        return "azure"
    hosted = (name for name, profile in PROVIDERS.items() if profile.key_variable and profile.url)
    return next((name for name in hosted if urlsplit(PROVIDERS[name].url)[:2] == (scheme, host.lower())), "")


def locate(name: str, base_url: str) -> Provider:
    """The provider at a base URL. `openai` stands for any compatible one, which is then known by its address."""
    name = ALIASES.get(name, name)
    if name not in PROVIDERS:
        hint = did_you_mean(str(name), PROVIDERS) or f"; use one of {', '.join(PROVIDERS)}"
        raise UsageError(f"unknown provider `{name}`{hint}")
    try:
        url = urlsplit(base_url := base_url.strip() or PROVIDERS[name].url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        example = PROVIDERS[name].url or "https://NAME.openai.azure.com/openai/v1"
        raise UsageError(f"the base URL must be a full http or https address, such as {example}")
    if name == OPENAI:
        name = owner(base_url)
    profile, path = PROVIDERS.get(name, Provider()), url.path.rstrip("/")
    path = (path or profile.root).removesuffix(profile.suffix) + profile.suffix
    origin = f"{name or OPENAI}@{url.netloc.rpartition('@')[2]}"
    return replace(profile, url=url._replace(path=path).geturl(), name=name or OPENAI, origin=origin)
