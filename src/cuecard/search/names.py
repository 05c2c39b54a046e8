"""The names of embedding models, which can be checked without loading anything."""

from cuecard.errors import did_you_mean
from cuecard.models.providers import ALIASES, OPENAI, PROVIDERS

LOCAL, MULTILINGUAL = "local", "local:multilingual"


def is_local(name: str) -> bool:
    return name.partition(":")[0] == LOCAL


def provider_of(name: str) -> str:
    """The main name of the provider in `provider:model`. A model's name alone is OpenAI's."""
    prefix, colon, _ = name.lower().partition(":")
    return ALIASES.get(prefix, prefix) if colon else OPENAI


def embedding_complaint(name: object) -> str:
    """What is wrong with a value of `embedding`, or nothing."""
    prefix, _, model = name.partition(":") if isinstance(name, str) else ("", "", "")
    if prefix == LOCAL:
        is_known = name in (LOCAL, MULTILINGUAL) or model.endswith(".gguf")
        return "" if is_known else f'a local `embedding` is "{LOCAL}", "{MULTILINGUAL}" or "local:FILE.gguf"'
    if not (prefix and model.strip()) or model.startswith("//"):
        return '`embedding` is "local", or a provider and its model, as in "openai:text-embedding-3-small"'
    provider = PROVIDERS.get(provider_of(str(name)))
    if not provider:
        return f"`embedding` names an unknown provider{did_you_mean(prefix, PROVIDERS)}"
    return "" if provider.embeddings else f'{prefix} has no embeddings; name another provider, or "local"'
