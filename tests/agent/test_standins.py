"""Programs that bring their own client, memory or server, and share a registry between agents."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from scriptling import ai
from scriptling.ai.agent import Agent

HEADING = "[Previous conversation summary]\n"
MEMORY_TOOLS = ["memory_remember", "memory_recall", "memory_forget"]


class Client:
    """Replies with plain dicts, and notes what it was asked."""

    def __init__(self, *messages):
        self._messages, self.asked = list(messages), []

    def completion(self, model, messages, /, **options):
        self.asked.append((messages, options))
        message = self._messages.pop(0)
        return {"choices": [{"message": {"content": message} if isinstance(message, str) else message}]}


def calling(name, arguments=None, id="c1"):
    return {"content": None, "tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}]}


def memory(content):
    return Mock(spec=["remember", "recall", "forget"], **{"recall.return_value": [{"content": content}]})


def server(namespace, answer="found", skills=list):
    tools = [{"name": f"{namespace}__find"}]
    return SimpleNamespace(namespace=namespace, tools=lambda: tools, skills=skills, call_tool=lambda *_: answer)


def names(schemas):
    return [schema.function.name for schema in schemas]


@pytest.fixture
def tools():
    registry = ai.ToolRegistry()
    registry.add("echo", "Repeat a text", {"text": "str"}, lambda args: args.text)
    return registry


def test_agents_that_share_a_registry_keep_their_own_memory_and_servers(tools):
    def agent(owner):
        client = Client(calling("memory_recall"), calling("shop__find"), "Done")
        return Agent(client, tools, memory=memory(owner), mcp_servers=[server("shop", owner)])

    for owner, one in [("Ada", agent("Ada")), ("Bo", agent("Bo"))]:
        one.trigger("Go", 5)
        assert [m.content for m in one.messages if m.role == "tool"] == [f'[{{"content":"{owner}"}}]', owner]
        assert names(one.tool_schemas) == names(tools.build()) == ["echo", "shop__find", *MEMORY_TOOLS]

    plain = Agent(Client(calling("memory_recall"), "Done"), tools)
    plain.trigger("Go")
    assert names(plain.tool_schemas) == ["echo"]
    assert plain.messages[2].content.startswith("Error: unknown tool")


def test_a_failed_construction_leaves_the_registry_alone(tools):
    with pytest.raises(TimeoutError):
        Agent(
            None,
            tools,
            memory=memory("x"),
            mcp_servers=[server("a"), server("b", skills=Mock(side_effect=TimeoutError))],
        )
    with pytest.raises(OSError, match="gone"):
        Agent(None, tools, memory=Mock(**{"recall.side_effect": OSError("gone")}), mcp_servers=[server("a")])
    assert names(tools.build()) == ["echo"]


def test_what_an_agent_has_before_its_first_turn():
    bare = Agent(client=None)
    assert (bare.tools, bare.tool_schemas, bare.messages, bare.mcp_servers, bare.stop_reason) == (None, [], [], [], "")
    skill = {"uri": "skill://fold/SKILL.md", "frontmatter": {"name": "fold", "description": "Fold shirts"}}
    full = Agent(None, None, "Be kind.", "m", memory("Tea"), [server("shop", skills=lambda: [skill])])
    assert names(full.tool_schemas) == ["shop__find", "get_skill", *MEMORY_TOOLS]
    assert full.tools.get_handler("shop__find")({}) == "found"
    headings = [line for line in full.system_prompt.splitlines() if line.startswith(("Be", "##"))]
    assert headings == ["Be kind.", "## Skills", "## Memory", "## Remembered Preferences"]


def test_bad_calls_are_answered_and_get_ids_of_their_own(tools):
    calls = [{"function": {"name": "echo", "arguments": text}} for text in ('{"text": ', '{"text": "ok"}')]
    agent = Agent(Client({"tool_calls": calls}, "Done"), tools)
    agent.trigger("Go")
    _, asking, broken, good, _ = agent.messages
    assert [call.id for call in asking.tool_calls] == [broken.tool_call_id, good.tool_call_id]
    assert len({"", None, broken.tool_call_id, good.tool_call_id}) == 4
    assert (asking.content, broken.content[:7], good.content) == ("", "Error: ", "ok")


def test_whole_numbers_and_spaces_reach_a_tool_as_they_were_streamed():
    pieces = [{"name": "note", "arguments": '{"n": 3, "text": "good'}, {"arguments": " "}, {"arguments": 'day"}'}]
    chunks = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": piece}]}}]} for piece in pieces]
    registry = ai.ToolRegistry()
    registry.add("note", "", {"n": "number", "text": "string"}, lambda args: f"{args.n!r} {args.text}")
    calls = ai.collect_stream(SimpleNamespace(next=iter([*chunks, None]).__next__)).tool_calls
    assert ai.execute_tool_calls(registry, calls)[0].content == "3 good day"


def chatted(client, *, system):
    agent = Agent(client, system_prompt="Rules", model="m", max_tokens=1000, request_timeout=9)
    said = [{"role": role, "content": "x" * 1600} for role in ("user", "assistant")]
    agent.set_messages([{"role": "system", "content": "Rules"}] * system + said * 2)
    return agent


def test_a_summary_is_acknowledged_when_the_user_speaks_next():
    agent = chatted(Client("The gist", "Answer"), system=True)
    agent.trigger("Now")
    assert [message.role for message in agent.messages] == ["system", "user", "assistant", "user", "assistant"]
    assert [agent.messages[at].content for at in (0, 1, 3, 4)] == ["Rules", HEADING + "The gist", "Now", "Answer"]


@pytest.mark.parametrize("system", [True, False])
def test_the_request_for_a_summary_has_the_system_prompt_and_no_tools(system, tools):
    agent = chatted(client := Client("The gist", "Answer"), system=system)
    agent.tools = tools
    agent.trigger("Now")
    (question, options), (after, later_options) = client.asked
    assert ([message.role for message in question], options) == (["system", "user"], {"timeout": 9})
    assert question[0] == after[0] == {"role": "system", "content": "Rules"}
    assert names(later_options["tools"]) == ["echo"]
    assert (agent.messages[0].role == "system") is system


@pytest.mark.parametrize(("spare", "requests"), [(0, 2), (1, 1)])
def test_compaction_begins_exactly_at_the_threshold(spare, requests):
    agent = chatted(client := Client("One", "Two"), system=True)
    size = ai.estimate_tokens([*agent.messages, {"role": "user", "content": "Now"}]).prompt_tokens
    agent.max_tokens, agent.compaction_threshold = 2 * (size + spare), 50
    agent.trigger("Now")
    assert len(client.asked) == requests
