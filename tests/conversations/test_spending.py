"""The requests that one message may cause."""

import pytest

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


THINK = 'LLM.complete(LLM.prompt(text: "user: Think."))'
AGAIN = 'emit "again", to: user.id'


def chain(play, *steps):
    """A bot that has sent itself an event, which takes these steps."""
    body = "\n".join(steps)
    source = f'dialog main, do: {AGAIN}\ndialog trigger: "go", do: {AGAIN}\ndialog event: "again" do\n{body}\nend'
    return play(source, *["Hm."] * 2000).start()


def said_when_woken(chat):
    return [text for _ in range(150) for text in chat.wait(0.5).said]


@pytest.mark.parametrize("steps", [[THINK, THINK, AGAIN], [AGAIN, THINK, THINK], [THINK, THINK, f"{AGAIN}, in: 0.1"]])
def test_a_chain_of_events_shares_one_limit_on_requests(play, caplog, steps):
    chat = chain(play, *steps)
    assert said_when_woken(chat) == [TOO_MANY]
    assert len(chat.model.requests) == 104  # the first two events have counts of their own
    assert "`requests_per_message` is 100" in caplog.text
    assert said_when_woken(chat.user("go")) == [TOO_MANY]
    assert len(chat.model.requests) == 208


@pytest.mark.parametrize(("copies", "counted_afresh"), [(1, 3), (2, 1 + 2 + 4)])
def test_a_chain_of_events_that_needs_no_model_runs_out_too(play, caplog, copies, counted_afresh):
    chat = chain(play, 'say "Again"', *[AGAIN] * copies)
    assert len(said_when_woken(chat)) == counted_afresh + 100
    assert "the event `again` was dropped: a chain of events ends after 100" in caplog.text


@pytest.mark.parametrize("to", [":self", "user.id"])
def test_a_daily_reminder_renews_itself_for_ever(play, to):
    again = f'emit "again", to: {to}, in: 86400'
    chat = play(f'dialog main, do: {again}\ndialog event: "again" do\n{THINK}\n{again}\nend', *["Hm."] * 120).start()
    for _ in range(120):
        chat.wait(86400).wait()
    assert len(chat.model.requests) == 120
