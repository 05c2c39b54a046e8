import json

import pytest
from click.testing import CliRunner

from cuecard.cli import main
from cuecard.testing import call

SCRIPT = """
dialog main do
  agentloop(@prompts.desk)
end

declare task price, description: "Price", in: %{type: "object"}, out: %{type: "string"}
task price, do: return "10 euros"

declare dialog refund, description: "Refund"
dialog refund do
  _order = ask "Which order?"
  if _order == "bye", do: continue
  say "Order #{_order}: " + (ask "Why?") + ". Refunded."
end
"""
PROMPTS = """
- id: desk
  text: "system: Be brief."
  tools: [{type: task, task: price}, {type: dialog, dialog: refund}]
"""


@pytest.fixture
def desk(play, tmp_path):
    return play(SCRIPT, "Hello", files={"prompts.yaml": PROMPTS}, store=tmp_path / "chats.db").start()


def edit(chat, old, new, file="main.bubble"):
    text = (chat.folder / file).read_text()
    assert old in text
    (chat.folder / file).write_text(text.replace(old, new))
    return chat


def test_the_dialog_in_which_a_conversation_waits_is_edited(desk):
    desk.model.script(call("refund"), "Hello", call("refund"), "Sorted.", "Sorted.", call("refund"))
    desk.user("Refund").user("7").bot("Why?")
    edit(desk, '  _order = ask "Which order?"', '  say "Sorry."\n  _order = ask "Order number?"')
    edit(desk, "Refunded.", "Money back.").restart()

    desk.switch(id="new").start().user("Refund").bot("Sorry.", "Order number?")
    desk.user("8").user("Late").bot("Order 8: Late. Money back.", "Sorted.")
    desk.switch(id="c1").user("Torn").bot("Order 7: Torn. Refunded.", "Sorted.")
    desk.user("Another").bot("Sorry.", "Order number?")


def test_a_dialog_that_only_moved_in_its_file_holds_nothing_back(desk):
    desk.model.script(call("refund"), call("price"), "Done")
    desk.user("Refund").user("7")
    edit(edit(desk, "\ndialog main", "# A comment\n\n\ndialog main"), "10 euros", "12 euros").restart()
    assert desk.user("Torn").bot("Order 7: Torn. Refunded.", "Done").sent()[-1] == ("tool", "12 euros")


def test_a_fix_to_a_prompt_file_or_a_task_reaches_a_running_agent(desk):
    desk.model.script(call("price"), "Twelve")
    edit(edit(desk, "Be brief.", "Be kind.", "prompts.yaml"), "10 euros", "12 euros").restart()
    sent = desk.user("Price?").bot("Twelve").sent()
    assert (sent[0], sent[2], sent[-1]) == (("system", "Be kind."), ("assistant", "Hello"), ("tool", "12 euros"))
    assert [role for role, _ in sent].count("system") == 1


def test_a_conversation_outlives_two_deploys_on_its_own_version(desk):
    desk.model.script(call("refund"), "Done")
    desk.user("Refund")
    edit(desk, "Why?", "Reason?").restart().user("7").bot("Why?")
    edit(desk, "Reason?", "Cause?").restart().user("Torn").bot("Order 7: Torn. Refunded.", "Done")


def test_check_says_beforehand_what_a_deploy_will_do(desk):
    desk.model.script("Hello", "Hello", call("refund"))
    desk.switch(id="c2").start().switch(id="c3").start().user("Refund")
    arguments = ["check", str(edit(desk, "Why?", "Reason?").folder), "--db", str(desk.loaded.database.path)]
    report = CliRunner().invoke(main, arguments)
    assert report.exit_code == 0
    assert "2 will move" in report.output and "1 inside `dialog refund`" in report.output
    assert json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout) == []


def checked(chat):
    report = CliRunner().invoke(main, ["check", str(chat.folder), "--db", str(chat.loaded.database.path)])
    return report.exit_code, report.output


TOOLS = {"app.yaml": "tools: till", "till.py": 'def charge() -> str:\n    """Charge."""\n    return "ok"\n'}


def test_check_finds_a_python_task_that_a_waiting_conversation_still_needs(play, tmp_path):
    chat = play('dialog main do\n  ask "Pay?"\n  perform charge\nend', files=TOOLS, store=tmp_path / "chats.db").start()
    assert checked(edit(chat, "Pay?", "Pay now?"))[0] == 0
    status, output = checked(edit(edit(chat, "charge", "bill"), "charge", "bill", "till.py"))
    assert status == 1 and "main.bubble:3:11: in an earlier version, no task named `charge`" in output


def test_check_finds_a_task_that_a_running_agent_still_has(play, tmp_path):
    script = '@tools [%{type: "task", task: "charge"}, %{type: "dialog", dialog: "bye"}]\n'
    script += 'declare dialog bye, description: "Bye"\ndialog bye, do: continue\n'
    script += 'dialog main, do: agentloop(LLM.prompt(text: "system: Sell.", tools: @tools))'
    chat = play(script, "Hello", files=TOOLS, store=tmp_path / "chats.db").start()
    status, output = checked(edit(edit(chat, "charge", "bill"), "charge", "bill", "till.py"))
    assert "`charge`" in output and "No problems" not in output, status


def test_check_finds_a_scheduled_event_that_has_lost_its_dialog(play, tmp_path):
    script = 'dialog main, do: emit "remind", nil, in: "1d"\ndialog event: "remind", do: say "Well?"'
    chat = play(script, store=tmp_path / "chats.db").start()
    assert "No problems found." in checked(edit(chat, "Well?", "And?"))[1]
    assert "handled the event `remind`, and now nothing does" in checked(edit(chat, "remind", "nudge"))[1]
