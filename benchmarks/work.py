"""The prompt and the tools that every runtime is given."""

SYSTEM = "You are a calculator."
QUESTIONS = ["Which order?", "What is wrong with it?", "Shall I refund it?"]
ANSWERS = ["the blue one", "it leaks", "please do"]
DESCRIPTION = """Combine two integers.

Args:
    a: First operand.
    b: Second operand.
"""
PARAMETERS = {
    "type": "object",
    "required": ["a", "b"],
    "properties": {
        "a": {"type": "integer", "description": "First operand."},
        "b": {"type": "integer", "description": "Second operand."},
    },
}


def tools(count=10, *, plain=False):
    """`add`, and others like it. They are `async` unless `plain`, which spares a runtime the hop to a thread."""

    def make(name):
        def add(a: int, b: int) -> str:
            return str(a + b)

        async def add_async(a: int, b: int) -> str:
            return str(a + b)

        tool = add if plain else add_async
        tool.__name__, tool.__qualname__, tool.__doc__ = name, name, DESCRIPTION
        return tool

    return [make(f"other_{number}" if number else "add") for number in range(count)]


def schemas():
    """The same tools, for a loop that is written by hand."""
    described = {"description": DESCRIPTION.splitlines()[0], "parameters": PARAMETERS}
    return [{"type": "function", "function": {"name": tool.__name__, **described}} for tool in tools()]
