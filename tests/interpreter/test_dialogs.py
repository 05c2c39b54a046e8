import pytest

MENU = """@leave intent(match: "leave", label: "Done")
dialog main do
  prompt ["What now?", "More?"]
  say "Goodbye."
  close
  dialog label: "Order", do: invoke order
  dialog trigger: @leave, do: continue
end
dialog order do
  say "Poured: #{ask "Drink?", expecting: ["Coffee", "Tea"]}."
  dialog __unknown__, do: say "Not that."
  dialog __returning__, do: say "Where were we?"
end
dialog trigger: "hours", do: say "Nine to five."
"""


def test_a_prompt_offers_its_labels_and_repeats_until_continue(play):
    chat = play(MENU).start().bot("What now?")
    assert [reply.title for reply in chat.actions[0].payload.quick_replies] == ["Order", "Done"]
    chat.user("ORDER").bot("Drink?").user("tea").bot("Poured: Tea.", "More?")
    chat.user("nonsense").bot("More?").user("Done").bot("Goodbye.")
    assert chat.conversation.closed
    chat.user("hello again").bot("What now?")


def test_a_trigger_interrupts_a_question_which_is_then_repeated(play):
    chat = play(MENU).start().user("Order")
    chat.user("your hours?").bot("Nine to five.", "Where were we?", "Drink?")
    chat.restart().user("soup").bot("Not that.", "Where were we?", "Drink?")


def test_an_open_question_yields_only_to_its_own_inner_triggers(play):
    chat = play("""dialog main do
      say "Hello, #{ask "Name?"}."
      dialog trigger: "why", do: say "For the label."
    end
    dialog trigger: "hours", do: say "Nine to five." """)
    chat.start().user("why").bot("For the label.", "Name?").user("Hours").bot("Hello, Hours.")


def test_the_first_dialog_whose_guard_holds_runs(play):
    chat = play("""dialog main do
      repeat n in 1..3 do invoke size end
      invoke greet(name: "Ann")
      dialog greet, do: say "Inner #{_args.name}"
    end
    dialog size when n == 1, do: say "one"
    dialog size when n < 3, do: say "few"
    dialog greet, do: say "Outer" """)
    chat.start().bot("one", "few", "Inner Ann")


def test_a_guard_reads_what_its_trigger_captured(play):
    chat = play("""dialog main, do: say "Hi"
    dialog trigger: "[number] mugs" when message.number > 9, do: say "Wholesale"
    dialog trigger: ["cups", "mugs"], do: say "Retail#{message.number}" """)
    chat.start().user("12 mugs").bot("Wholesale").user("2 mugs").bot("Retail")


TRIGGERS = """dialog main do
  %s
end
dialog trigger: "hours", do: say "Nine to five."
dialog attachment: :image, do: say "Nice picture."
dialog __unknown__, do: say "Pardon?"
task before: __user_message__, do: heard = heard + 1
"""


@pytest.mark.parametrize(
    ("main", "first", "said"),
    [
        ('say "Hi"', "hours?", ["Hi", "Nine to five."]),
        ('say "Hi"', "hello", ["Hi"]),
        ("x = 1", "hello", ["Pardon?"]),
        ('ask "Name?"', "hours?", ["Name?"]),
        ("close", "hours?", []),
    ],
)
def test_the_first_message_goes_to_the_triggers_if_main_leaves_nothing_waiting(play, main, first, said):
    chat = play(TRIGGERS % main).user(first).bot(*said)
    assert chat.conversation.status.variables["heard"] == 1


def test_so_does_a_first_upload(play):
    play(TRIGGERS % "x = 1").deliver("user_attachment", type="image", url="u").bot("Nice picture.")


def test_input_that_nothing_handles_changes_nothing(play):
    chat = play('dialog main, do: say "Got #{ask "Name?"}"\ndialog __root__, do: say "Root"').start()
    assert chat.event("stray").actions == chat.deliver("user_location", lat=1, lon=2).actions == []
    chat.user("Ann").bot("Got Ann", "Root")
    assert chat.user("anyone?").actions == chat.event("stray").actions == []
    assert not chat.conversation.closed


def test_root_runs_whenever_the_stack_empties(play):
    chat = play("""dialog __main__, do: say "Main"
    dialog __root__, do: say "Root"
    dialog trigger: "again", do: reset
    dialog trigger: "hi", do: say "Hi" """)
    chat.start().bot("Main", "Root").user("hi").bot("Hi", "Root").user("again").bot("Root")


def test_events_go_to_a_task_and_then_to_a_dialog(play):
    chat = play("""dialog main, do: ask "Name?"
    task event: "paid", do: total = total + event.payload.sum
    dialog event: "paid", do: say "Paid #{total}"
    dialog __unknown_event__, do: say "What is #{event.name}?" """)
    chat.start().event("paid", {"sum": 5}).bot("Paid 5", "Name?").event("x").bot("What is x?", "Name?")


def test_locations_and_uploads(play):
    chat = play("""dialog main, do: say "Hi"
    dialog location: [lat: 52.0, lon: 4.0], radius: 1000, do: say "Near #{location.lat}"
    dialog __unknown_location__, do: say "Far"
    dialog attachment: :file, do: say attachment.url
    dialog __unknown_attachment__, do: say "No #{attachment.type}" """).start()
    chat.deliver("user_location", lat=52.008, lon=4).bot("Near 52.008")
    chat.deliver("user_location", lat=52.01, lon=4).bot("Far")
    chat.deliver("user_attachment", type="file", url="f").bot("f")
    chat.deliver("user_attachment", type="audio", url="f").bot("No audio")


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("return", ["back"]),
        ("continue", ["back"]),
        ("goto other", ["other", "back"]),
        ("reset other", ["other"]),
        ("close", ["closed"]),
        ("stop", []),
        ("halt", []),
    ],
)
def test_ways_out_of_a_dialog(play, statement, said):
    play(f"""dialog main do invoke step; say "back" end
    dialog step do {statement}; say "never" end
    dialog other, do: say "other"
    dialog __closed__, do: say "closed" """).start().bot(*said)


def test_closed_cannot_wait(play):
    play('dialog main, do: close\ndialog __closed__, do: ask "Sure?"').start().fails(2, "cannot wait")


def test_the_nearest_error_handler_runs_and_its_owner_ends(play):
    play("""dialog main do invoke owner; say "main goes on"; fatal "second" end
    dialog owner do
      invoke broken
      say "never"
      dialog __error__, do: say "#{error.message} at #{error.file}:#{error.line}"
    end
    dialog broken, do: say 1 / 0
    dialog __error__, do: say "top: #{error.message}" """).start().bot(
        "cannot divide by zero at main.bubble:7", "main goes on", "top: second"
    )


def test_an_unhandled_error_is_logged_and_the_next_message_starts_afresh(play, caplog):
    chat = play('dialog main do\n ask "?"\n fatal "boom"\nend').start().user("x").fails(3, "boom")
    assert "main.bubble:3:2: boom" in caplog.text
    chat.user("hello").bot("?")


def test_an_error_in_the_handler_stops_the_run(play):
    play('dialog main, do: fatal "a"\ndialog __error__, do: fatal "b"').start().fails(2, "b")


def test_root_is_not_run_again_for_its_own_error(play):
    play('dialog main, do: x = 1\ndialog __root__, do: fatal "a"\ndialog __error__, do: say "Oops"').start().bot("Oops")
