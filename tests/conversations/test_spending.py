"""The requests that one message may cause."""

from cuecard import Agent
from cuecard.testing import ScriptedModel, call

TOO_MANY = "Sorry, that took more steps than I may spend on one message. Please ask for one thing at a time."


def said(actions):
    return [action.payload.message for action in actions]


def test_an_agent_inside_a_tool_counts_and_the_next_message_starts_anew(talk, caplog):
    inner, outer = ScriptedModel(*["Inner."] * 50), ScriptedModel(call("look_up"), "Outer.")

    def look_up(_):
        return [Agent(inner).trigger("Well?").content for _ in range(50)]

    conversation = talk(outer, look_up=look_up, requests_per_message=5)
    assert said(conversation.send("Go")) == [TOO_MANY]
    assert (len(outer.requests), len(inner.requests)) == (1, 4)
    assert "`requests_per_message` is 5" in caplog.text
    assert said(conversation.send("Just say it")) == ["Outer."]


def test_completions_in_a_task_count_under_the_default(play):
    source = """
    dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "task", task: "think"}]))
    declare task think, description: "Think", in: %{}, out: %{}
    task think do
      repeat 20 do
        LLM.complete(LLM.prompt(text: "user: Think."))
      end
    end"""
    chat = play(source, *[lambda request: call("think") if request.tools else "Hm."] * 600, warns="endless-agentloop")
    chat.start().bot(TOO_MANY)
    assert len(chat.model.requests) == 100


def test_a_script_hears_which_limit_it_was(play):
    source = """
    dialog main do
      repeat 200 do
        LLM.complete(LLM.prompt(text: "user: Think."))
      end
    end
    dialog __error__, do: say error.message"""
    play(source, *["Hm."] * 200).start().bot("one message took too many model requests (`requests_per_message` is 100)")
