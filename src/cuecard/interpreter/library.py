"""The whole language. Importing a module registers its words and stages, and this is the one place that lists them."""

from cuecard.interpreter import (
    handoff,  # noqa: F401
    matching,  # noqa: F401
    routing,  # noqa: F401
)
from cuecard.interpreter.registry import BUILTINS, TEST_BUILTINS
from cuecard.interpreter.stdlib import (
    arithmetic,  # noqa: F401
    ask,  # noqa: F401
    conversions,  # noqa: F401
    dates,  # noqa: F401
    flow,  # noqa: F401
    kv,  # noqa: F401
    lists,  # noqa: F401
    llm,  # noqa: F401
    output,  # noqa: F401
    outside,  # noqa: F401
    remember,  # noqa: F401
    strings,  # noqa: F401
    tags,  # noqa: F401
    widgets,  # noqa: F401
)
from cuecard.testing import builtins  # noqa: F401

__all__ = ["BUILTINS", "TEST_BUILTINS"]
