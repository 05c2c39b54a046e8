"""The built-in functions and statements, by subject. Importing a module registers its builtins."""

from cuecard.interpreter.stdlib import (  # noqa: F401
    arithmetic,
    ask,
    conversions,
    dates,
    flow,
    intents,
    knowledge,
    kv,
    lists,
    llm,
    output,
    outside,
    remember,
    strings,
    tags,
    widgets,
)
