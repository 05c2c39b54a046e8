import json

import pytest
from click.testing import CliRunner

from cuecard.bots.bot import read_bot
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


FEE = """
@fee 50
@total @fee + 0
function fee(), do: return @fee
function flat(), do: return 50
task charge, do: return @fee
dialog pay, do: say "Charged #{@fee}"
dialog event: "agreed", do: say "Charged #{@fee}"
dialog main do
  ask "A fee of 50?"
  %s
end
dialog __unknown__, do: say "Now #{@fee} #{@fees[0].amount} #{flat()}"
"""


@pytest.mark.parametrize(
    "charge",
    [f'say "Charged " + {fee}' for fee in ("@fee", "@total", "fee()", "flat()", "perform(charge)", "@fees[0].amount")]
    + ["invoke pay", "goto pay", 'emit "agreed", to: :self'],
)
def test_a_waiting_dialog_keeps_the_values_that_it_began_with(play, charge):
    chat = play(FEE % charge, files={"fees.csv": "name,amount\nlate,50"}).start()
    edit(edit(edit(chat, "@fee 50", "@fee 150"), "return 50", "return 150"), "50", "150", "fees.csv")
    chat.restart().user("yes").bot("Charged 50").user("And now?").bot("Now 150 150 150")


def test_a_constant_that_it_does_not_use_or_that_only_moved_holds_nothing_back(play):
    chat = play('@a [upcase("a")]\n@b 1\ntask t, do: return "old"\ndialog main, do: say ask(@a) + perform(t)').start()
    edit(edit(chat, '@a [upcase("a")]\n@b 1', '@b 2\n\n@a [ upcase("a") ]'), "old", "new")
    chat.restart().user("x").bot("xnew")


def test_a_waiting_question_keeps_its_translations(play, tmp_path):
    source = 'dialog main, do: say ask("Sure?", expecting: [_("Yes"), _("No")]) == _("Yes")'
    files = {"translations.csv": "text,nl\nYes,Ja\nNo,Nee"}
    chat = play(source, files=files, locale="nl", store=tmp_path / "chats.db").start()
    edit(chat, "Ja", "Jazeker", "translations.csv")
    report = CliRunner().invoke(main, ["check", str(chat.folder), "--db", str(tmp_path / "chats.db")])
    assert '1 inside `dialog main`, which uses the translation of "Yes"' in report.output
    chat.restart().user("Ja").bot("true")


@pytest.mark.parametrize("quoted", ["@fee", "@total"])
def test_a_menu_keeps_a_constant_that_an_earlier_dialog_has_quoted(play, quoted):
    source = f"""@fee 50\n@total @fee + 0
    dialog quote, do: say "It costs #{{{quoted}}}"
    dialog main do
      invoke quote
      prompt "Menu"
      dialog label: "Buy", do: say "Charged #{{@fee}}"
    end"""
    edit(play(source).start(), "@fee 50", "@fee 150").restart().user("Buy").bot("Charged 50", "Menu")


def test_a_menu_keeps_its_own_texts_but_gets_new_data(play):
    source = """@price 5\n@label "Price"
    dialog main do
      prompt "Menu"
      dialog label: @label, do: say @price
    end"""
    chat = edit(play(source).start(), "@price 5", "@price 6").restart().user("Price").bot("6", "Menu")
    edit(chat, '"Price"', '"Cost"').restart().user("Price").bot("6", "Menu")


def test_a_handoff_keeps_the_version_of_a_question_that_can_still_be_corrected(play):
    source = """@mark "#"
    dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "dialog", dialog: "refund"}]))
    declare dialog refund, description: "Refund"
    dialog refund do
      order = @mark + ask("Which order?", expecting: "[number]").value
      goto reason
    end
    dialog reason, do: say ask("Why?", expecting: ["Torn", "Late"]) + ": " + order"""
    replies = "Hello", call("refund"), call("change_answer", question=1, value="8"), "Done"
    chat = play(source, *replies, warns="endless-agentloop").start().user("Refund").user("7").bot("Why?")
    edit(chat, '"#"', '"No. "').restart().user("Sorry, I meant order 8").user("Yes")
    chat.user("Torn").bot("Torn: #8", "Done")


@pytest.mark.parametrize(
    "new_main",
    [
        'say "Welcome!"\n  agentloop(@prompts.desk)',
        '_hi = "Hi"\n  if user.id do\n say _hi\n agentloop(@prompts.desk)\n end',
    ],
)
def test_a_running_agent_moves_although_main_has_changed(desk, new_main):
    desk.model.script(call("price"), "Twelve", call("refund"))
    edit(edit(desk, "agentloop(@prompts.desk)", new_main + '\n  say "New goodbye."'), "10 euros", "12 euros")
    report = CliRunner().invoke(main, ["check", str(desk.folder), "--db", str(desk.loaded.database.path)])
    assert "1 will move" in report.output
    assert desk.restart().user("Price?").bot("Twelve").sent()[-1] == ("tool", "12 euros")
    desk.restart().user("Refund").user("bye").bot("New goodbye.")


@pytest.mark.parametrize(
    "new_main",
    [
        'say "No agent"',
        "repeat 2, do: agentloop(@prompts.desk)",
        "_name = 1\n  agentloop(@prompts.desk)\n  say _name",
        "say [user.id, agentloop(@prompts.desk)]",
    ],
)
def test_it_stays_if_it_could_not_go_on_in_the_new_main(desk, new_main):
    desk.model.script(call("price"), "Ten")
    edit(edit(desk, "agentloop(@prompts.desk)", new_main), "10 euros", "12 euros").restart()
    assert desk.user("Price?").bot("Ten").sent()[-1] == ("tool", "10 euros")


def test_an_agent_with_its_own_prompt_moves_unless_its_tool_is_gone(play):
    source = """dialog main do\n say "Hi"\n invoke chat\n say "Bye"\nend
    dialog chat, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "dialog", dialog: "done"}]))
    declare dialog done, description: "End"
    dialog done, do: continue"""
    chat = play(source, "Hello", "Hello", call("done"), call("done")).start().switch(id="c2").start()
    edit(edit(chat, "Hi", "Hey"), "Bye", "Farewell").restart().user("Thanks").bot("Farewell")
    edit(chat, "done", "finish").restart().switch(id="c1").user("Thanks").bot("Bye")


def test_an_earlier_version_gets_the_python_tasks_of_a_reload(play):
    files = {"app.yaml": "tools: tools", "tools.py": "def rate():\n    return 'old'"}
    source = 'dialog main do\n ask "One?"\n ask "Two?"\n say perform rate\nend'
    chat = play(source, files=files).start()
    chat.loaded.versions.current = read_bot(edit(chat, "Two?", "Second?").folder)[0]
    chat.user("a").bot("Two?")
    chat.loaded.versions.current = read_bot(edit(chat, "old", "newer", "tools.py").folder)[0]
    chat.user("b").bot("newer")
