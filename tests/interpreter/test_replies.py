import pytest

ASKING = 'dialog main do ask "Well?", expecting: %s\n say "Got #{%s}" end'


@pytest.mark.parametrize(
    ("locale", "said"),
    [
        ("en", ["Please answer just yes or no.", "Well?"]),
        ("de_AT", ["Bitte antworten Sie nur mit Ja oder Nein.", "Well?"]),
        ("ja", ["Well?"]),
    ],
)
def test_an_unclear_reply_gets_a_hint_in_the_conversations_language(play, locale, said):
    chat = play(ASKING % ('["Yes", "No"]', "answer"), locale=locale).start()
    chat.user("what if I say yes?").bot(*said).user("yeah").bot("Got Yes")


def test_a_trigger_or_the_scripts_own_handler_stands_in_for_the_hint(play):
    script = ASKING % ('"[number]"', "answer") + '\ndialog trigger: "help", do: say "Count."'
    chat = play(script + '\ndialog __unknown__, do: say "Pardon?"').start()
    chat.user("help").bot("Count.", "Well?").user("lots").bot("Pardon?", "Well?")


@pytest.mark.parametrize(
    ("expecting", "show", "unclear", "clear", "got"),
    [
        ('"[number]"', "[answer.number.value, answer.number + 1]", "742A", "00742", "[742,743]"),
        ('"[number]"', "answer.number", "not 00742", "it is 00742", "00742"),
        ('"[amount_of_money]"', "answer.amount_of_money.extra.currency", "€5?", "€5", "EUR"),
        ('"[number=seats] seat"', "answer.seats", "2 seats or 3", "2 seats please", "2"),
        ('"/\\\\d{4}/"', "answer", "1042 or 1043", "order 1042", "order 1042"),
        ('".*"', "answer", " ", "why not?", "why not?"),
        ('[intent(match: "refund"), intent(match: "swap")]', "answer", "refund and swap", "a swap", "a swap"),
        ('intent(match: "refund")', "answer", "no refund", "refund order 7", "refund order 7"),
        ('intent(match: "where be _ parcel")', "answer", "hm", "Where is my parcel?", "Where is my parcel?"),
        ('input_method("date_picker")', "answer.data", "not 3 May 2031", "on 3 May 2031", "2031-05-03"),
        ('input_method("item_picker", items: ["S | M", "L"])', "answer.data", "M", "s | m", "S | M"),
    ],
)
def test_only_a_clear_reply_reaches_the_script(play, expecting, show, unclear, clear, got):
    chat = play(ASKING % (expecting, show)).start()
    assert chat.user(unclear).said[-1] == "Well?"
    chat.user(clear).bot(f"Got {got}")


def test_a_choice_from_data_is_a_label(play):
    chat = play(ASKING % ("@sizes", "answer"), files={"sizes.yaml": '["Red | M", "Message @support"]'}).start()
    assert [reply["title"] for reply in chat.actions[0].payload["quick_replies"]] == ["Red | M", "Message @support"]
    chat.restart().user("M").bot("Please choose one of these: Red | M, Message @support.", "Well?")
    chat.user("message @support").bot("Got Message @support")


def test_a_written_out_pattern_in_a_list_is_still_one(play):
    chat = play(ASKING % ('["Skip", "red | blue"]', "answer"), warns="choice-is-pattern").start()
    chat.user("blue please").bot("Got blue please")
