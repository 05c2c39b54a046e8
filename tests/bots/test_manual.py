import re
from pathlib import Path

from cuecard.testing import call


def examples(page, language="elixir"):
    return re.findall(
        rf"```{language}\n(.*?)\n```", (Path(__file__).parents[2] / "docs" / page).read_text("utf-8"), re.S
    )


def test_the_examples_of_the_language(play):
    menu, voucher, backing_out, task = (
        next(script for script in examples("language.md") if words in script)
        for words in ("Order a bulb", "voucher", "never mind", "task price")
    )
    chat = play(menu).start().user("Order a bulb").user("e27")
    chat.bot("One E27 bulb is on its way.", "Can I do anything else?").user("bye").bot("Until next time.")
    chat = play(backing_out).start().user("never mind").bot("Your booking stays as it is.")
    chat.switch(id="c2").start().user("3 May").bot("I have moved it to 3 May.")
    source = f'dialog main do\ncode = "A"; KV.put(@db, code, "unused")\n{voucher}\n{voucher}\nend'
    files = {"integrations.yaml": "- {provider: keyvalue_db, alias: db}"}
    play(source, files=files).start().bot("Your voucher is redeemed.")
    play(task).start().bot("7.26")


def test_the_example_of_an_agent(play):
    loop, _ = examples("agentloop.md")
    chat = play(loop, call("take_back"), call("finish")).start().user("1042")
    assert [chat.sent()[-1][1]] == examples("agentloop.md", "text")
    assert chat.said[-1] == "Thanks for your visit."


def test_the_example_of_a_completion(play):
    _, completion = examples("agentloop.md")
    chat = play(f'dialog main do\nask "Well?"\n{completion}\nsay _summary.text\nend', "A leak.").start()
    chat.user("My kettle leaks.").bot("A leak.")
    assert chat.sent() == [("user", "Summarise this complaint in five words: My kettle leaks.")]
