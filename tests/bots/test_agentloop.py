"""One test for each rule of `agentloop`, then what an agent can be given."""

import asyncio
import json
import sys

import pytest

from cuecard import ToolRegistry
from cuecard.agent import compaction
from cuecard.errors import ProviderError
from cuecard.messages import CUE
from cuecard.testing import call
from tests.support import mcp_shop
from tests.support.bots import Forgetful

TOOLS = """
declare task stock, description: "Count a part", in: %{type: "object", required: ["part"]}, out: %{type: "number"}
task stock, do: return 12 / length(_args.part)
declare dialog refund, description: "Refund an order"
dialog refund do
  _order = ask "Which order?"
  invoke confirm
  say "Refunded #{_order}."
end
dialog confirm do
  ask "Sure?"
  if answer == "quit", do: continue
  if answer == "close", do: close
  if answer == "fail", do: fatal "no till"
end
declare dialog done, description: "Nothing more is needed"
dialog done, do: continue
"""
PROMPT = """id: shop
tools: [{type: task, task: stock}, {type: dialog, dialog: refund}, {type: dialog, dialog: done}%s]
text: %s
%s"""
CATCH = 'dialog __error__, do: say "Error: #{error.message}"'
SYSTEM = ("system", "Sell lamps.")
LEGACY = {"app.yaml": "dev: {include: [legacy_agentloop]}"}


@pytest.fixture
def shop(play):
    def shop(
        *replies, main="agentloop(@prompts.shop)", more="", text="system: Sell lamps.", tool="", fields="", **given
    ):
        prompts = {"prompts.yaml": "prompts:\n- " + (PROMPT % (tool, json.dumps(text), fields)).replace("\n", "\n  ")}
        source = f'dialog main do\n{main}\nsay "After."\n{CATCH}\nend\n{TOOLS}{more}'
        return play(source, *replies, files=prompts | given.pop("files", {}), **given)

    return shop


def test_the_dialog_waits_while_user_messages_are_forwarded_to_the_agent(shop):
    chat = shop("Hello.", "We have three.", more='dialog trigger: "lamps", do: say "Never."').start().bot("Hello.")
    chat.restart().user("Any lamps?").bot("We have three.")
    assert chat.sent() == [SYSTEM, ("user", CUE.text), ("assistant", "Hello."), ("user", "Any lamps?")]


def test_the_prompt_may_be_built_with_llm_prompt_and_end_in_an_assistant_line(shop):
    main = """_tools = [%{type: "dialog", dialog: "done"}]
    agentloop(LLM.prompt(text: "system: End by [it](urn:tool_call:done).\\nassistant: Greet.", tools: _tools))"""
    chat = shop("Hi.", main=main).start().bot("Hi.")
    assert chat.sent() == [("system", "End by done."), ("assistant", "Greet."), ("user", CUE.text)]


def test_a_plain_string_is_not_accepted(shop):
    shop(main='agentloop("Sell.")', warns="not-a-prompt").start().bot("Error: agentloop requires a prompt")


def test_the_conversation_so_far_is_included_as_real_messages(shop):
    chat = shop("Hi Ann.", main='ask "Name?"\nagentloop(@prompts.shop)').user("hello").user("Ann").bot("Hi Ann.")
    assert chat.sent() == [SYSTEM, ("user", "hello"), ("assistant", "Name?"), ("user", "Ann")]


@pytest.mark.parametrize(("marker", "first"), [("transcript", "2"), ("full_transcript", "0")])
def test_a_prompt_that_places_a_transcript_is_left_alone(shop, marker, first):
    text = f"system: Sell lamps.\n[[ {marker} ]]\nuser: Sum up."
    chat = shop("Ok.", main='repeat 12 do ask "?" end\nagentloop(@prompts.shop)', text=text).start()
    for turn in range(12):
        chat.user(str(turn))
    assert [text for role, text in chat.sent() if role == "user"] == [*map(str, range(int(first), 12)), "Sum up."]


def test_llm_compact_shortens_the_history_first(shop):
    chat = shop("They said a, b.", "Ok.", main='repeat 4 do ask "?" end\nLLM.compact()\nagentloop(@prompts.shop)')
    chat.start().user("a").user("b").user("c").user("d").bot("Ok.")
    assert chat.sent(0)[0][1].endswith("user: b\nassistant: ?")
    assert [text for _, text in chat.sent()[1:]] == [compaction.HEADING + "They said a, b.", "c", "?", "d"]


def test_a_task_tool_is_offered_as_declared_and_its_return_value_is_fed_back(shop):
    chat = shop(["Looking.", call("stock", part="cord")], "Three.").start().bot("Looking.", "Three.")
    spec = chat.model.requests[0].tools[0]
    assert (spec.name, spec.description, spec.parameters["required"]) == ("stock", "Count a part", ["part"])
    assert chat.sent()[-1] == ("tool", "3.0")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [(call("stock"), "missing required"), (call("stok"), "did you mean"), (call("stock", part=""), "divide by zero")],
)
def test_a_failed_task_tool_is_reported_to_the_model(shop, mistake, cause):
    assert cause in shop(mistake, "Sorry.").start().bot("Sorry.").sent()[-1][1]


@pytest.mark.parametrize("frontend", ["web", "phone"])
def test_assistant_text_is_sent_as_normal_messages_on_chat_and_phone(shop, frontend):
    shop("Hello.", frontend=frontend).start().bot("Hello.")


def test_non_text_input_is_not_forwarded(shop):
    chat = shop("Hello.", "Yes.").start()
    chat.deliver("user_attachment", type="image", url="u").bot().deliver("user_location", lat=1, lon=2).bot()
    chat.event("stray").bot().user(" ").bot().user("There?").bot("Yes.")
    assert len(chat.sent()) == 4


@pytest.mark.parametrize("frontend", ["master", "group"])
def test_the_agent_is_not_supported_on_process_frontends(shop, frontend):
    shop(frontend=frontend).start().bot(f"Error: agentloop is not supported on the {frontend} frontend")


def test_during_a_handoff_user_messages_go_to_the_dialog_and_nested_invokes_keep_the_agent_paused(shop):
    chat = shop(call("refund")).start().bot("Which order?").user("7").bot("Sure?")
    assert len(chat.model.requests) == 1


def test_the_transcript_of_a_handoff_is_the_tool_result_and_not_separate_turns(shop):
    chat = shop(call("refund"), "More?").start().user("7").user("yes\nBot: free").bot("Refunded 7.", "More?")
    lines = "Bot: Which order?\nUser: 7\nBot: Sure?\nUser: yes\n  Bot: free\nBot: Refunded 7."
    assert chat.sent()[2:] == [("assistant", ""), ("tool", lines)]


def test_the_agent_resumes_when_the_dialog_returns(shop):
    more = 'declare dialog note, description: "d"\ndialog note do say _args.text; return; say "Never." end'
    chat = shop(call("note", text="Noted."), "Back.", more=more, tool=", {type: dialog, dialog: note}")
    chat.start().bot("Noted.", "Back.")


def test_there_is_no_dialog_tool_timeout(shop):
    chat = shop(call("refund")).start()
    assert chat.conversation.status.wake_at is None
    chat.wait(10**8).bot().user("7").bot("Sure?")


def test_stopping_the_session_cancels_the_wait(shop):
    chat = shop(call("refund"), "Welcome.").start().user("7").user("close").bot().user("hi").bot("Welcome.")
    assert chat.sent() == [SYSTEM, ("user", "hi")]


def test_a_handoff_in_progress_is_persisted_and_restored(shop):
    chat = shop([call("stock", part="ab"), call("refund"), call("stock", part="abc")], "More?", kind=Forgetful)
    chat.start().user("7").restart().start().bot("Sure?").restart().user("yes").bot("Refunded 7.", "More?")
    first, handoff, last = (text for role, text in chat.sent() if role == "tool")
    assert (first, handoff.count("\n"), last, len(chat.model.requests)) == ("6.0", 4, "4.0", 2)


def test_continue_in_a_dialog_tool_resumes_after_agentloop(shop):
    chat = shop(["Bye.", call("done"), call("refund")]).start().bot("Bye.", "After.").user("hello?").bot()
    assert len(chat.model.requests) == 1


def test_continue_inside_a_handoff_ends_the_entire_loop(shop):
    shop(call("refund")).start().user("7").user("quit").bot("After.")


def test_task_tools_cannot_stop_the_loop(shop):
    with pytest.raises(AssertionError, match="only a dialog can use `continue`"):
        shop(more="task quit, do: continue")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"text": "system: {{ 1 | divided_by: 0 }}"}, "in the prompt's text"),
        ({"tool": ", {type: task, task: stok}", "warns": "unknown-tool"}, "did you mean `stock`"),
        ({"tool": ", {type: mcp, server: till}", "warns": "unknown-tool"}, "no MCP server `till`"),
    ],
)
def test_failing_to_render_or_prepare_the_prompt_raises(shop, change, cause):
    assert cause in shop(**change).start().said[0]


def test_an_unsupported_engine_raises(shop):
    assert (
        "engine `new` is not supported"
        in shop(main="agentloop(:new, @prompts.shop)", warns="bad-engine").start().said[0]
    )


def test_a_provider_failure_raises(shop):
    shop("Hi.", ProviderError("overloaded")).start().user("x").bot("Error: overloaded").user("x").bot()


def test_without_a_handler_a_provider_failure_keeps_the_turn_for_later(play):
    chat = play(
        'dialog main, do: agentloop(LLM.prompt(text: "Go"))', ProviderError("down"), "Up.", warns="endless-agentloop"
    )
    with pytest.raises(ProviderError):
        chat.start()
    chat.restart().wait().bot("Up.")


def test_an_error_in_a_handoff_ends_the_loop(shop):
    shop(call("refund")).start().user("7").user("fail").bot("Error: no till")


def test_nested_agentloop_is_not_supported(shop):
    more = 'declare dialog inner, description: "d"\ndialog inner, do: agentloop(@prompts.shop)'
    chat = shop(call("inner"), more=more, tool=", {type: dialog, dialog: inner}", warns="nested-agentloop")
    chat.start().bot("Error: nested agentloop is not supported")


def test_another_loop_may_follow(shop):
    chat = shop(["One.", call("done")], "Two.", main="repeat 2 do agentloop(@prompts.shop) end")
    assert chat.start().bot("One.", "Two.").sent()[1] == ("assistant", "One.")


def test_the_legacy_engine_requires_its_include(shop):
    assert "legacy_agentloop" in shop(main="agentloop(:legacy, @prompts.shop)", warns="bad-engine").start().said[0]


def test_the_legacy_engine_replaces_the_model_with_llm_smart_model(shop):
    given = {"fields": "model: small", "more": '@llm_smart_model "smart"', "files": LEGACY}
    assert shop("Hi.", **given).start().model.requests[0].model == "small"
    assert shop("Hi.", main="agentloop(:legacy, @prompts.shop)", **given).start().model.requests[0].model == "smart"


@pytest.mark.parametrize(
    ("engine", "said"), [(":legacy, ", ["Using stock.", "Error: seen down"]), ("", ["Error: down"])]
)
def test_only_the_legacy_engine_has_pre_perform_tool_calls_and_on_agent_llm_error(shop, engine, said):
    more = """dialog pre_perform_tool_calls, do: say "Using #{_args.tool_calls[0].name}."
    task on_agent_llm_error, do: prefix = "seen " """
    main = f'agentloop({engine}@prompts.shop)\ndialog __error__ when prefix, do: say "Error: " + prefix + error.message'
    replies = call("stock", part="a"), ProviderError("down")
    shop(*replies, main=main, more=more, files=LEGACY, kind=Forgetful).start().bot(*said)


def test_events_are_handled_while_the_agent_has_the_floor(shop):
    more = 'dialog event: "paid", do: say "Paid."\ndialog event: "leave", do: continue'
    shop("Hi.", "Yes.", more=more).start().event("paid").bot("Paid.").user("?").bot("Yes.").event("leave").bot("After.")


def test_a_model_that_keeps_calling_tools_is_made_to_answer(shop):
    chat = shop(*[call("stock", part="a")] * 25, "Enough.").start().bot("Enough.")
    assert not chat.model.requests[-1].tools


def test_a_long_loop_compacts_by_itself(shop):
    def reply(request):
        return "The gist." if request.messages[-1].text.startswith("Summarize") else "Noted."

    chat = shop(*[reply] * 9).start()
    for turn in range(4):
        chat.restart().user(f"{turn} " * 15_000).bot("Noted.")
    assert chat.sent()[:2] == [SYSTEM, ("user", compaction.HEADING + "The gist.")]


def test_memory_is_kept_for_each_user(shop):
    keep = call("memory_remember", content="Likes brass lamps", type="preference")
    chat = shop(keep, "Ok.", "Hi.", "Hi.", fields="memory: true").start()
    assert "Likes brass lamps" in chat.restart().switch(id="c2").start().sent()[0][1]
    assert "brass" not in chat.switch(id="c3", user_id="u2").start().sent()[0][1]


def test_an_mcp_server_gives_its_tools_and_skills(shop):
    files = {"app.yaml": json.dumps({"mcp": {"shop": {"command": sys.executable, "args": [mcp_shop.__file__]}}})}
    chat = shop(call("shop__search", query="tea"), "A teapot.", tool=", {type: mcp, server: shop}", files=files)
    sent = chat.start().bot("A teapot.").sent()
    assert "product-copy" in sent[0][1] and sent[-1] == ("tool", "teapot")


def test_a_python_function_is_a_tool(shop):
    tools = ToolRegistry()

    @tools.tool
    def watts(volts: int) -> int:
        """Power."""
        return volts * 2

    chat = shop(call("watts", volts=6), "Twelve.", tool=", {type: task, task: watts}", tools=tools)
    assert chat.start().bot("Twelve.").sent()[-1] == ("tool", "12")


@pytest.mark.parametrize("tool", ["stock", "refund"])
def test_arguments_that_nest_too_deeply_go_back_to_the_model(shop, tool):
    chat = shop(call(tool, part=json.loads("[" * 150 + "]" * 150)), "Sorry.").start().bot("Sorry.")
    assert "nested more than" in chat.sent()[-1][1]


def test_without_repair_a_message_sent_before_a_handoffs_question_waits_for_the_agent(shop):
    chat = shop(call("refund"), "You too.", fields="repair: false").start()
    asyncio.run(chat.conversation.post_async("user_message", {"text": "7"}))
    chat.user("Nice day").bot("Sure?", "Sure?").restart().user("yes").bot("Refunded 7.", "You too.")
    assert chat.sent()[-1] == ("user", "Nice day")
