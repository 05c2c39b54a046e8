import pytest
from msgspec.structs import replace

from cuecard.interpreter.registry import BUILTINS


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("1 + 2 * 3 - -1", "8"),
        ("7 / 2", "3.5"),
        ("nil + 2", "2"),
        ('"n" + 1 + nil', "n1"),
        ('1 + "st"', "1st"),
        ("[1] + [2] ++ [3] -- [3]", "[1,2]"),
        ("%{a: 1} + [b: 2]", '{"a":1,"b":2}'),
        ('"a" <> :b', "ab"),
        ("3..1", "[3,2,1]"),
        ('[2 in 1..3, "b" not in "abc", "a" in %{a: 1}]', "[true,false,true]"),
        ('["10" < "9", "10" < 9]', "[true,false]"),
        ('[1 == 1.0, 1 == true, :a == "a", [] == nil, [a: 1] == %{"a" => 1}]', "[true,false,true,false,true]"),
        ('[0 && "zero", "" && "empty", nil || false, !nil, not 0]', '["zero","empty",false,true,false]'),
        ('" a " |> trim() |> upcase()', "A"),
        ('"a#{"b#{1 + 1}"}"', "ab2"),
        ("[[1, 2][-1], [1][5], nil.a, 5[0], %{a: 1}.b.c]", "[2,null,null,null,null]"),
        ("[%{k: 1}, %{k: 2}][k: 2]", '[{"k":2}]'),
        ("if(false, do: 1)", ""),
        ("unless(false, do: 1, else: 2)", "1"),
        ("(a = b = 2) + a + b", "6"),
    ],
)
def test_operators(play, expression, shown):
    play(f"dialog main, do: say(string({expression}))").start().bot(shown)


@pytest.mark.parametrize(
    ("statements", "shown"),
    [
        ("a.b.c = 1", '{"b":{"c":1}}'),
        ("a[2] = 1", "[null,null,1]"),
        ("a = 5; a.b = 1", '{"b":1}'),
        ("a = [1, 2]; a[-1] = 3", "[1,3]"),
        ("a = [%{p: false}, %{p: true}]; a[p: false].f = 1", '[{"p":false,"f":1},{"p":true}]'),
        ("a = [%{p: [1]}]; a[p: 1].p = [1] + [2]", '[{"p":[1,2]}]'),
        ("a.b.c = 1; a.d = 2; unset a.b.c", '{"d":2}'),
        ("a = [1]; b = a; b = b + [2]; b[0] = 3", "[1]"),
        ("a = [1]; a = a + [2]; b = a; b = b + [3]; a = a + [4]", "[1,2,4]"),
        ("a.b = [1]; c = a; c.b = c.b + [2]; c.b[0] = 5", '{"b":[1]}'),
        ("a.b.c = 1; d = a.b; d.c = 2", '{"b":{"c":1}}'),
        ("d.b.c = 1; a = d.b; d.b.c = 2", '{"c":1}'),
        ("a.b = 1; a.c = a", '{"b":1,"c":{"b":1}}'),
        ("a = [1]; a = a + a; a = a + [a]", "[1,1,[1,1]]"),
        ("a = [1, 2]; repeat x in a do a = a + [x] end", "[1,2,1,2]"),
        ("b = [1]; a = [b, b = b + [2]]", "[[1],[1,2]]"),
        ("repeat 2 do a = @rows; a[0].n = a[0].n + 1; a = a + [0] end", '[{"n":2},0]'),
    ],
)
def test_paths_and_copies(play, statements, shown):
    play(f"@rows [%{{n: 1}}]\ndialog main do\n {statements}\n say string(a)\nend").start().bot(shown)


def test_a_failed_write_changes_nothing(play):
    source = "dialog main do\n a = [1]; a[3].b[-1] = 2\n dialog __error__, do: say string(a)\nend"
    play(source).start().bot("[1]")


def test_operands_are_evaluated_left_to_right_across_waits(play):
    chat = play("""dialog main do
      n = 1
      say "#{n} #{ask "A?"} #{perform bump} #{n} #{false && ask("Never?")} #{nil || ask("B?")}"
    end
    task bump, do: return n = n + 1""")
    chat.start().bot("A?").restart().user("a").bot("B?").restart().user("b").bot("1 a 2 2 false b")


def test_a_message_acts_as_its_text(play):
    chat = play("""@yes intent(match: "yes | sure")
    dialog main do
      ask "?"
      say string([answer == "Sure", answer == @yes, @yes == answer, answer + "!", length(answer), answer.type])
    end""")
    chat.start().user("Sure").bot('[true,true,true,"Sure!",4,"text"]')


def test_locals_belong_to_one_activation(play):
    chat = play(
        """dialog main do
          _x = "mine"; shared = "ours"
          invoke other
          say _x
        end
        dialog other do
          say "#{_x}/#{shared}"
          _x = "theirs"
          ask "?"
        end"""
    )
    chat.start().bot("/ours", "?").restart().user("ok").bot("mine")


def test_constants_use_each_other_functions_and_data(play):
    source = "@b twice(@a)\n@a @rows[0].n\nfunction twice(_n), do: return _n * 2\ndialog main, do: say @b"
    play(source, files={"rows.csv": "n,m\n21,x\n"}).start().bot("42")


def test_built_in_variables(play):
    source = 'dialog main, do: say "#{user.user_id} #{user.frontend} #{conversation.g} #{bot.title}"'
    play(source, files={"app.yaml": "title: Lamps"}, frontend="phone").start().bot("u1 phone c1 Lamps")


def test_every_kind_of_value_survives_a_restart(play):
    chat = play("""@hi intent(match: "hi")
    dialog main do
      v = [:a, %{"$" => ["atom", "x"]}, 1.0, 9000000000000000000 * 1000, @hi, image("u")]
      ask "?"
      say join([inspect(v[0]), v[1], v[2], v[3], answer == v[4]], " ")
      show v[5]
    end""")
    chat.start().restart().user("hi").bot(':a {"$":["atom","x"]} 1.0 9000000000000000000000 true')
    assert chat.actions[-1].payload.url == "u"


def test_translations_follow_the_locale(play):
    source = """dialog main do
      n = 2
      say _("#{n} lamps")
      switch_language "de"
      say _("#{n} lamps")
      say @words.bye
      say %{"$i18n" => true, fr: "oui", en: "yes"}
    end"""
    files = {"translations.csv": "text,nl\n#{n} lamps,lampen: #{n}\n", "words.yaml": "bye: {$i18n: true, de: Tschüss}"}
    play(source, files=files, locale="nl_BE").start().bot("lampen: 2", "2 lamps", "Tschüss", "yes")


def test_a_loop_adds_to_its_lists_and_maps_in_place(play, monkeypatch):
    addresses = []
    monkeypatch.setitem(
        BUILTINS, "inspect", replace(BUILTINS["inspect"], function=lambda value: addresses.append(id(value)))
    )
    play("""dialog main do
      repeat n in 1..50 do
        rows = rows + [upcase(n)]; all.by_name["k#{n}"] = length(rows); more = more + %{n => all.by_name.k1}
        inspect(rows); inspect(all.by_name); inspect(more)
      end
    end""").start().bot()
    assert addresses == addresses[:3] * 50


@pytest.mark.parametrize(
    ("statements", "said"),
    [
        ('a = upcase("x"); b = a; repeat 20 do a = a + "" end; a = a + 1 <> a + nil; say a + b', "X1XX"),
        ('a = %{s: upcase("x")}; b = a; a.s = a.s + "y"; say a.s + b.s', "XyX"),
        ("a = [1]; b = a; a = a + [2] ++ a; say string([a, b])", "[[1,2,1],[1]]"),
        ("a = %{k: 1}; b = a; a = a + %{k: 2} + %{m: 3}; say string([a, b])", '[{"k":2,"m":3},{"k":1}]'),
        ('a = 1; a = a + 2 + "x" ++ 4; say string(a)', '["3x",4]'),
        ("say length((0..100_000) -- (100_000..1))", "1"),
        ('say string([1, true, "1", 1, [2]] -- [true, 1.0, [2]])', '["1",1]'),
    ],
)
def test_growing_or_shrinking_a_value_leaves_its_copies_alone(play, statements, said):
    play(f"dialog main do {statements} end").start().bot(said)


def test_an_answer_is_taken_from_a_list_by_its_text_or_its_intent(play):
    source = """@yes intent(match: "yes")
    dialog main do
      ask "?", expecting: @yes
      say string([["yes", 1] -- [answer], [@yes, 2] -- [answer]])
    end"""
    play(source).start().user("yes").bot("[[1],[2]]")
