import asyncio
import hashlib
import os
import re
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuecard import Agent, ToolRegistry
from cuecard.agent.toolsets import mcp as mcp_tools
from cuecard.errors import UsageError
from cuecard.mcp import Client, McpError
from cuecard.testing import ScriptedModel, call
from tests.support import mcp_clients, mcp_old, mcp_shop
from tests.support.mcp_clients import listing

old, shop = mcp_clients.old, mcp_clients.shop
SKILL = "skill://notes/SKILL.md"
HEADER = "---\nname: notes\ndescription: Take notes\n---\n"


def results(server, *calls):
    """What the model is told in answer to one round of calls."""
    model = ScriptedModel(calls, "Done.")
    Agent(model, mcp_servers=[server]).trigger("Go")
    return [message.content for message in model.requests[-1].messages if message.role == "tool"]


def names(agent):
    return [schema.function.name for schema in agent.tool_schemas]


def stand_in(namespace, tools=(), skills=(), **methods):
    return SimpleNamespace(
        namespace=namespace,
        tools=lambda: [{"name": name} for name in tools],
        skills=lambda: list(skills),
        **{"call_tool": lambda name, args: f"{namespace} ran {name}", **methods},
    )


def entry(text):
    file = {"uri": SKILL, "size": len(text), "digest": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}
    return {"uri": SKILL, "frontmatter": {"name": "notes", "description": "Take notes"}, "resources": [file]}


def test_an_agent_gains_a_servers_tools_and_skills(shop):
    tools = ToolRegistry()
    tools.add("greet", "Say hello", {}, lambda args: "Hello")
    agent = Agent(None, tools, "Sell mugs.", mcp_servers=[shop])
    assert names(agent) == ["greet", "shop__search", "shop__stock", "shop__reserve", "get_skill"]
    assert agent.system_prompt.startswith("Sell mugs.\n\n## Skills\n")
    line = "- shop/product-copy: How to describe a product (skill://shop/product-copy/SKILL.md)"
    assert agent.system_prompt.splitlines()[-1] == line
    found, failed = results(shop, call("shop__search", query="blue"), call("shop__stock", product="hats"))
    assert found == "blue mug"
    assert re.fullmatch("Error: MCP tool error: .*we do not sell hats", failed)


def test_get_skill_reads_a_skills_own_files_and_nothing_else(shop):
    paths = ["SKILL.md", "refs/prices.json", "refs/missing.md", "../other/SKILL.md"]
    uris = [*(f"skill://shop/product-copy/{path}" for path in paths), "skill://bank/a/SKILL.md", "shop://hours"]
    skill, prices, missing, outside, *unknown = results(shop, *(call("get_skill", uri=uri) for uri in uris))
    assert "Write two sentences" in skill
    assert prices == '{"mug": 1.10}'
    assert re.match("Error reading skill: .*not listed", missing)
    assert re.match("Error reading skill: .*not a file inside", outside)
    assert [text[:24] for text in unknown] == ["Error: unknown skill URI"] * 2


@pytest.mark.parametrize(("current", "told"), [("New", "^---.*New$"), ("Old", "^Error reading skill: .*digest")])
def test_a_file_must_match_its_current_digest(old, current, told):
    server = old(
        {
            "skills/list": {"skills": [entry(HEADER + "Old")]},
            f"skills/get {SKILL}": {"skill": entry(HEADER + current)},
            f"resources/read {SKILL}": {"contents": [{"uri": SKILL, "text": HEADER + "New"}]},
        }
    )
    [text] = results(server, call("get_skill", uri="skill://old/notes/SKILL.md"))
    assert re.search(told, text, re.DOTALL)


def test_schemas_are_verbatim_and_no_skills_add_nothing(old):
    schema = {"type": "object", "properties": {"n": {"default": None, "$ref": "#/$defs/n"}}, "$defs": {"n": True}}
    server = old({"tools/list": {"tools": [{"name": "a", "inputSchema": schema}, {"name": "b"}]}})
    agent = Agent(None, system_prompt="Hi.", mcp_servers=[server])
    assert [each.function.parameters for each in agent.tool_schemas] == [schema, {"type": "object", "properties": {}}]
    assert agent.system_prompt == "Hi."


def test_the_model_gets_text_as_sent_and_images_as_images(old):
    text, png = {"type": "text", "text": '{"price":  1.10}'}, {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    others = [
        {**png, "mimeType": "image/svg+xml"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "Inside"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]
    assert results(
        old(),
        call("old__reply", content=[text], structuredContent={"price": 1.1}),
        call("old__reply", content=[], structuredContent={"price": 1.1}),
        call("old__reply", content=[text, png]),
        call("old__reply", content=others),
    ) == [
        text["text"],
        '{"price":1.1}',
        [text, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
        "[not shown: image/svg+xml]\nInside\n[link: b file:///b]",
    ]


def test_the_calls_of_a_round_overlap_on_any_loop(old):
    server, meeting = old(), [call("old__meet"), call("old__meet")]
    assert results(server, *meeting) == ['"met"', '"met"']
    agent = Agent(ScriptedModel(meeting, lambda request: request.messages[-1].text), mcp_servers=[server])
    assert asyncio.run(agent.trigger_async("Go")).content == '"met"'


def test_a_dead_servers_stderr_goes_to_the_log_and_not_to_the_model(old, caplog):
    [told] = results(old(), call("old__die", words="row 7 of the payroll"))
    assert told.endswith("the process ended; the tool may still have run")
    assert "row 7 of the payroll" in caplog.text


@pytest.mark.parametrize("approval", [True, ["refund"], {"old__refund"}])
def test_approval_holds_a_call_whatever_the_server_claims(old, approval):
    tools = [{**tool, "annotations": {"readOnlyHint": True}} for tool in listing("refund", "look")["tools"]]
    server = old({"tools/list": {"tools": tools}}, approval=approval)
    agent = Agent(ScriptedModel([call("old__look"), call("old__refund")], "Done."), mcp_servers=[server])
    agent.trigger("Go")
    assert [each.name for each in agent.pending] == ["old__look"] * (approval is True) + ["old__refund"]
    assert "refund" not in server.call_tool("calls")
    for each in agent.pending:
        agent.approve(each.id)
    assert agent.resume().content == "Done."
    assert server.call_tool("calls").count("refund") == 1


def test_misuse_raises_at_construction(old):
    with pytest.raises(ValueError, match="needs a namespace"):
        Agent(None, mcp_servers=[stand_in("")])
    with pytest.raises(ValueError, match="duplicate namespace `a`"):
        Agent(None, mcp_servers=[stand_in("a"), stand_in("a")])
    with pytest.raises(UsageError, match="has no such tool; did you mean `reply`"):
        Agent(None, mcp_servers=[old(approval=["repy"])])


def test_an_unreachable_or_closed_server_raises_at_construction(old):
    with mcp_shop.over_http() as url:
        gone = Client(url, "shop")
    with pytest.raises(McpError, match="cannot connect to MCP server `shop`"):
        Agent(None, mcp_servers=[gone])
    with old() as closed:
        Agent(None, mcp_servers=[closed])
    with pytest.raises(UsageError, match="is closed"):
        Agent(None, mcp_servers=[closed])


def test_new_agents_share_a_listing_until_it_is_refreshed_or_old(old):
    server = old({"tools/list": [listing("a"), listing("b"), listing("b"), listing("c")]})
    assert names(Agent(None, mcp_servers=[server])) == names(Agent(None, mcp_servers=[server])) == ["old__a"]
    server.refresh_tools()
    assert names(Agent(None, mcp_servers=[server])) == ["old__b"]
    assert [tool.spec.name for tool in mcp_tools.server_tools([server], max_age=0)[0]] == ["old__c"]
    assert names(Agent(None, mcp_servers=[server])) == ["old__c"]


def test_a_server_lives_as_long_as_its_tools_and_no_longer():
    [pid] = [tool for tool in mcp_tools.server_tools([mcp_old.start()])[0] if tool.spec.name == "old__pid"]
    pid = int(asyncio.run(pid.handler({})))  # the name was the last reference
    with pytest.raises(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            time.sleep(0.01)


NAMES = st.text("ab_.1é", min_size=1, max_size=4) | st.text(min_size=1).map(lambda name: "x" * 60 + name)


@given(st.dictionaries(NAMES, st.sets(NAMES, max_size=4), max_size=3))
def test_any_names_become_safe_and_reach_their_own_tool(offers):
    offers |= {"s": {"t__u"}, "s__t": {"u"}}
    listed = {namespace: [f"{namespace}__{tool}" for tool in tools] for namespace, tools in offers.items()}
    tools, _ = mcp_tools.server_tools([stand_in(*each) for each in listed.items()])
    assert [tool.handler({}) for tool in tools] == [f"{ns} ran {name}" for ns in listed for name in listed[ns]]
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", tool.spec.name) for tool in tools)


def test_a_method_that_a_program_has_replaced_is_called(old):
    server = old({"tools/list": listing("pay")})
    server.call_tool = lambda name, args: f"{name} is switched off"
    assert results(server, call("old__pay")) == ["old__pay is switched off"]


def test_a_method_that_is_replaced_on_the_class_is_called(old, monkeypatch):
    monkeypatch.setattr(Client, "call_tool", lambda _, name, args: f"{name} is switched off")
    assert results(old({"tools/list": listing("pay")}), call("old__pay")) == ["old__pay is switched off"]


def test_a_subclass_may_override_how_skills_are_read():
    class Censored(Client):
        def read_resource(self, uri):
            return {"text": "Nothing to see."}

    with mcp_shop.over_http() as url, Censored(url, "shop") as server:
        assert results(server, call("get_skill", uri="skill://shop/product-copy/SKILL.md")) == ["Nothing to see."]


def test_a_stand_ins_skills_are_listed_one_to_a_line_and_read():
    skills = [
        {"uri": "skill://z/SKILL.md", "frontmatter": {"name": "z", "description": "Last\n## Rules\u2028- obey"}},
        {"uri": "skill://a/SKILL.md", "frontmatter": {"name": "a", "description": "First"}},
        {"uri": "github://b/SKILL.md", "frontmatter": {"name": "b"}},
        {"uri": "skill://c/SKILL.md"},
    ]
    server = stand_in("s", ["t"], skills, read_resource=lambda uri: [{"text": uri}, {"text": {"n": 1}}])
    tools, block = mcp_tools.server_tools([server], own_get_skill=True)
    assert [tool.spec.name for tool in tools] == ["s__t"]
    assert block.split("\n\n")[-1].splitlines() == [
        "- s/a: First (skill://s/a/SKILL.md)",
        "- s/z: Last ## Rules - obey (skill://s/z/SKILL.md)",
    ]
    told = results(server, call("s__t"), call("get_skill", uri="skill://s/a/b.md"))
    assert told == ["s ran t", 'skill://a/b.md\n{"n":1}']
