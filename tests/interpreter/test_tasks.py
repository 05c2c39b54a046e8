import pytest

from cuecard import ToolRegistry
from cuecard.agent.tools import idempotency_key
from tests.support.bots import Crash

DOUBLE = """declare task double, description: "d", in: %{type: "object", required: ["n"]}, out: %{type: "number"}
task double when _args.n == 0, do: return "zero"
task double, do: return _args.n * 2
dialog main, do: say perform double"""


def test_a_task_is_held_to_its_declaration(play):
    play(DOUBLE + "(n: 4)").start().bot("8")
    play(DOUBLE).start().fails(4, 'bad arguments for task `double`: "n" is a required property')
    play(DOUBLE + "(n: 0)").start().fails(2, "bad result from task `double`")


def test_functions_recurse_and_see_no_globals(play):
    source = """function fact(_n) when _n < 2, do: return 1
    function fact(_n :: %{type: "integer"}) :: %{maximum: 200} do
      outer = _n
      return _n * fact(_n - 1)
    end
    dialog main do outer = "kept"; say "#{fact(N)} #{outer}" end"""
    play(source.replace("N", "5")).start().bot("120 kept")
    play(source.replace("N", "2.5")).start().fails(6, "bad arguments for function `fact`")
    play(source.replace("N", "6")).start().fails(4, "bad result from function `fact`")


def test_all_hooks_run_in_order(play):
    chat = play("""dialog main do invoke step; say trail; prompt "?" end
    dialog step, do: trail = trail + "S"
    task before: step, do: trail = "1"
    task before: step when false, do: trail = "never"
    task before: step, do: trail = trail + "2"
    task after: step, do: trail = trail + "3"
    task before: __user_message__, do: message.text = replace(message, "teh", "the")
    task before: __resolve__, do: message = message + " end"
    dialog trigger: "the end", do: say message""")
    chat.start().bot("12S3", "?").user("teh").bot("the end", "?")


def test_a_guard_cannot_wait(play):
    source = "dialog main when slow(), do: stop\nfunction slow(), do: return LLM.compact()"
    play(source).start().fails(2, "cannot wait")


def test_python_functions_are_tasks(play):
    source = "dialog main do\n say perform(area(side: 3)).size\n perform area(side: -1)\nend"
    module = (
        'def area(side: int):\n    """Of a square."""\n    assert side > 0, "too small"\n    return {"size": side**2}'
    )
    chat = play(source, files={"app.yaml": "tools: shapes", "shapes.py": module}).start()
    assert chat.fails(3, "task `area` failed: too small").said == ["9"]


@pytest.mark.parametrize(("idempotent", "said", "runs"), [(False, "outcome unknown", 1), (True, "charged", 2)])
def test_a_python_task_that_was_cut_off_runs_again_only_if_idempotent(play, idempotent, said, runs):
    tools, keys = ToolRegistry(), []

    @tools.tool(idempotent=idempotent)
    def charge() -> str:
        """Take the money."""
        keys.append(idempotency_key())
        if len(keys) == 1:
            raise Crash
        return "charged"

    chat = play("dialog main, do: say perform charge\ndialog __error__, do: say error.message", tools=tools)
    with pytest.raises(Crash):
        chat.start()
    assert chat.restart().wait().said[0].startswith(said)
    assert keys == keys[:1] * runs


def test_a_python_error_that_is_no_valid_text_is_still_reported(play):
    files = {"app.yaml": "tools: disk", "disk.py": 'def scan():\n    """Look."""\n    raise OSError("no \\udcff")'}
    play("dialog main, do: perform scan", files=files).start().fails(1, "task `scan` failed: no ?")
