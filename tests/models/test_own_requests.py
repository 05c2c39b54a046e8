"""A program's own calls of a client take the same path as an agent's."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from cuecard import Agent, Client, ToolRegistry
from cuecard.messages import Message
from cuecard.middleware import Middleware, using
from cuecard.testing import call
from scriptling.ai import collect_stream


class Noting(Middleware):
    def __init__(self):
        self.models = []

    async def model_request(self, request, proceed):
        self.models.append(request.model)
        return await proceed(request)


async def awaited(client):
    return await client.ask_async("own", "Hi")


@pytest.mark.parametrize(
    "ask",
    [
        lambda client: client.ask("own", "Hi"),
        awaited,
        lambda client: collect_stream(client.completion_stream("own", "Hi")).content,
    ],
)
def test_a_request_in_a_tool_passes_the_turns_middleware(provider, ask):
    client, tools = Client(provider.script(call("ask"), "From inside", "Done").url), ToolRegistry()
    tools.add("ask", "", {}, lambda _: ask(client))
    agent = Agent(client, tools, model="main")
    with using([noting := Noting()]):
        agent.trigger("Go")
    assert (noting.models, agent.messages[2].content) == (["main", "own", "main"], "From inside")


def test_no_request_passes_twice_and_middleware_may_ask_for_itself(provider):
    client = Client(provider.script("Safe", "Hello").url)

    class Screening(Noting):
        async def model_request(self, request, proceed):
            assert await client.ask_async("guard", "Is this safe?") == "Safe"
            return await super().model_request(request, proceed)

    with using([screening := Screening()]):
        assert Agent(SimpleNamespace(completion=client.completion), model="main").trigger("Hi").content == "Hello"
    assert screening.models == ["main"]


def test_a_completion_shows_the_reply_that_middleware_gives(provider):
    class Masking(Middleware):
        async def model_request(self, request, proceed):
            return replace(await proceed(request), message=Message("assistant", "***"))

    with using([Masking()]):
        assert Client(provider.script("Secret").url).ask("m", "Hi") == "***"
