import pytest


def shown(play, statement):
    chat = play(f"dialog main do\n{statement}\nend").start()
    assert not chat.failure
    return [(action.type, action.payload) for action in chat.actions]


@pytest.mark.parametrize(
    ("statement", "type", "payload"),
    [
        ("say 12, class: :large", "text", {"message": "12", "class": "large"}),
        (
            'say "a", quick_replies: ["b"]',
            "text",
            {"message": "a", "quick_replies": [{"content_type": "text", "title": "b"}]},
        ),
        ('show image "u", caption: "c"', "media", {"kind": "image", "url": "u", "caption": "c"}),
        ('show web("u"), class: "c"', "media", {"kind": "web", "url": "u", "class": "c"}),
        ("show location [lat: 1, lon: 2]", "location", {"lat": 1, "lon": 2, "zoom": 12, "maptype": "roadmap"}),
        ("show location([2, 1]), zoom: 3", "location", {"lat": 1, "lon": 2, "zoom": 3, "maptype": "roadmap"}),
        ('show contact(name: "Ann")', "contact", {"name": "Ann"}),
        ('show template("card", title: "T")', "template", {"template_type": "card", "card": {"title": "T"}}),
        ('emit "ping", %{a: 1}', "event", {"name": "ping", "payload": {"a": 1}}),
        ('tag "vip"', "side_effect", {"type": "tag", "data": "vip"}),
    ],
)
def test_output(play, statement, type, payload):
    assert shown(play, statement) == [(type, payload)]


def test_buttons_describe_their_actions(play):
    [(_, payload)] = shown(play, 'buttons "Pick" do\n "A" -> open "u"\n "B" -> event "e", 1\n "C" -> call "06"\nend')
    assert payload.buttons == [
        {"title": "A", "type": "web_url", "url": "u"},
        {"title": "B", "type": "event", "event": "e", "payload": 1},
        {"title": "C", "type": "phone_number", "payload": "06"},
    ]


def test_pacing_is_a_hint_and_sets_no_timer(play):
    chat = play(
        '@delay 2\n@typing_indicator 1\ndialog main do pause "1h"; type 3; say "a", as: %{first_name: "Bo"} end'
    )
    delays = [(action.type, action.delay) for action in chat.start().actions]
    assert delays == [("sleep", 3_600_000), ("typing", 3000), ("typing", 1000), ("text", 2000)]
    assert (chat.actions[-1]["as"], chat.conversation.status.wake_at) == ({"first_name": "Bo"}, None)


@pytest.mark.parametrize(
    ("statements", "said"),
    [
        ('if 0 do say "a" else say "b" end', "a"),
        ('branch do\n 1 > 2 -> say "a"\n 2 > 1 -> say "b"; say "c"\n true -> say "d"\nend', "b c"),
        ('branch 3 do\n 1 -> say "a"\nelse\n say "z"\nend', "z"),
        ('x = branch :b do\n "a" -> 1\n true -> 2\nend\nsay x', "2"),
        ('repeat x in "text" do say x end\nrepeat 2 do say "n" end', "n n"),
        ("repeat a in 1..2 do repeat b in 1..9 do if b > a, do: break\n say a * 10 + b end end", "11 21 22"),
        ('repeat 4 do once do say "a"; say "b" after say "c" end end', "a b c c"),
        ('tag "a::1"; tag "b"; tag "a::2"; tag "c"; untag "c"; say join(conversation.tags, "+")', "b+a::2"),
    ],
)
def test_control_flow(play, statements, said):
    play(f"dialog main do\n{statements}\nend").start().bot(*said.split())


def test_random_runs_one_statement_each_time(play):
    said = play('dialog main do repeat 30 do random do say "a"; say ["b", "c"] end end end').start().said
    assert (len(said), set(said)) == (30, {"a", "b", "c"})


def test_a_loop_and_once_keep_their_place_across_restarts(play):
    chat = play("dialog main do repeat x in [1, 2] do once do say :first end; ask x end end")
    chat.start().bot("first", "1").restart().user("a").bot("2").restart().user("b").bot()


@pytest.mark.parametrize(
    ("expecting", "wrong", "right", "field", "value"),
    [
        ('["Red", "Dark blue"]', "green", "the dark blue one", "text", "Dark blue"),
        ('"order [number]"', "no idea", "order 12", "number", "12"),
        ('[entity(match: "big | large", label: "L", return: 3)]', "small", "large", "return", "3"),
        ('input_method("item_picker", items: [%{title: "Tea", value: 7}])', "gin", "tea", "data", "7"),
        ('input_method("item_picker", items: ["a", "b"], mode: "multiple")', "c", "b, a", "data", '["a","b"]'),
        ('input_method("numeric", num_digits: 4)', "123", "0123", "data", "0123"),
        ('input_method("date_picker")', "whenever", "2031-05-03", "data", "2031-05-03"),
        (
            'input_method("date_picker", constraints: [min: "2031-05-03"])',
            "2031-05-02",
            "3 May 2031",
            "data",
            "2031-05-03",
        ),
        (
            'input_method("date_picker", constraints: [max: "2031-05-03"])',
            "2031-05-04",
            "3 May 2031",
            "data",
            "2031-05-03",
        ),
    ],
)
def test_ask_repeats_until_it_gets_what_it_expects(play, expecting, wrong, right, field, value):
    chat = play(f'dialog main do ask "?", expecting: {expecting}\n say string(answer.{field}) end')
    _hint, question = chat.start().user(wrong).said
    assert question == "?"
    chat.restart().user(right).bot(value)


def test_a_forms_data_is_held_to_its_schema(play):
    chat = play("""dialog main do
      ask "?", expecting: input_method("form", schema: %{type: "object", required: ["age"]})
      say answer.data.age
    end""").start()
    assert chat.actions[1].payload.input_method.type == "form"
    chat.user("sent", data={}).bot("Please check what you entered.", "?")
    chat.user("sent", data={"age": 7}).bot("7")


def test_ask_for_an_upload(play):
    chat = play('dialog main, do: say ask("Photo?", expecting: :image).data.url').start()
    chat.user("no").bot("Sorry, I did not understand that.", "Photo?")
    chat.deliver("user_attachment", type="image", url="u").bot("u")


def test_prompt_can_run_a_dialog_in_place_of_a_text(play):
    chat = play('dialog main do prompt dialog: turn end\ndialog turn, do: say "Turn #{n = n + 1}"')
    chat.start().bot("Turn 1").user("x").bot("Turn 2")


AWAIT = """dialog main, do: say "Got #{await(event("paid"), timeout: 60).payload}"
dialog trigger: "help", do: ask "With what?" """


def test_await_lets_messages_and_other_events_pass(play):
    play(AWAIT).start().user("help").user("x").bot().event("other").bot().event("paid", 5).bot("Got 5")


def test_await_keeps_an_event_that_comes_during_an_interruption(play):
    play(AWAIT).start().user("help").event("paid", 5).bot().restart().user("x").bot("Got 5")


def test_await_times_out(play):
    play(AWAIT).start().wait(59).bot().wait(1).bot("Got ")


REMEMBERING = """dialog main do say string([user.city, seen, pets]) end
dialog trigger: "keep" do
  user.city = "Oslo"; seen = %{}; seen[123456789012] = true; pets = ["cat", "dog"]
  remember user.city; remember seen[123456789012]; remember pets[-1]
end
dialog trigger: "drop" do forget user.city; forget seen; forget pets[0] end
dialog trigger: "show", do: invoke main"""


def test_what_is_remembered_follows_the_user(play):
    chat = play(REMEMBERING).start().user("keep")
    chat.switch(id="c2").start().bot('["Oslo",{"123456789012":true},["cat","dog"]]').user("drop")
    chat.switch(id="c1").user("show").bot('[null,null,["dog"]]')
    chat.switch(id="c3", user_id="u2").start().bot("[null,null,null]")


def test_key_value_stores(play):
    source = """dialog main do
      KV.put(@db, "visits", KV.get(@db, "visits", default: 0) + 1, ttl: "1h")
      KV.put(@mine, "k#{conversation.g}", true)
      say string([KV.get_many(@db, "vis%"), KV.keys(@mine, "k%")])
    end"""
    stores = "- {provider: keyvalue_db, alias: db}\n- {provider: keyvalue_db, alias: mine, context: user}"
    chat = play(source, files={"integrations.yaml": stores}).start().bot('[{"visits":1},["kc1"]]')
    chat.switch(id="c2", user_id="u2").start().bot('[{"visits":2},["kc2"]]')
    chat.wait(3600).switch(id="c3").start().bot('[{"visits":1},["kc2","kc3"]]')


def test_emit_reaches_another_user(play):
    chat = play("""dialog main, do: say "Hi"
    dialog trigger: "wave", do: emit "wave", 1, to: "u1"
    dialog event: "wave", do: say "#{event.sender} waves" """)
    chat.start().switch(id="c2", user_id="u2").start().user("wave").bot()
    chat.switch(id="c1", user_id="u1").wait().bot("u2 waves")


@pytest.mark.parametrize(
    ("typed", "read"),
    [("3 May 1965", "1965-05-03"), ("3 May 14:30", "2030-05-03"), ("3 May 65", None), ("born 3 March 65.", None)],
)
def test_a_year_of_two_digits_is_not_taken_for_the_coming_one(play, typed, read):
    chat = play('dialog main, do: say slice(string((ask "When?", expecting: "[time]").time), 0, 10)').start()
    assert chat.user(typed).said[-1] == (read or "When?")


def test_a_scheduled_event_can_be_withdrawn_after_a_restart(play):
    script = """
    dialog main do
      emit "remind", "Monday", in: "1d"
      _first = schedule_id
      emit "remind", ask("Move it to?"), in: "2d"
      cancel_emit _first
    end
    dialog event: "remind", do: say event.payload
    """
    play(script).start().restart().user("Tuesday").wait(3 * 86400).bot("Tuesday")
