import pytest

from tests.support.builtins import Context


def value(kind, text, locale="en"):
    found = Context(locale).call("extract_entity", text, f"[{kind}]")
    return found and found["value"]


@pytest.mark.parametrize(
    ("kind", "text", "wanted"),
    [
        ("number", "I need 12.", 12),
        ("number", "it is -4.5 outside", -4.5),
        ("number", "3-4", None),
        ("number", "$1,299.50", 1299.5),
        ("number", "1.299,50", 1299.5),
        ("number", "1,000", 1000),
        ("number", "1,20,000", 120_000),
        ("number", "1234.567", 1234.567),
        ("number", "2,5", 2.5),
        ("number", "5kg", 5),
        ("number", "٤٢", 42),
        ("number", "Twenty-one", 21),
        ("number", "seventeen", 17),
        ("number", "a hundred and five thousand two hundred", 105_200),
        ("number", "someone in room B12", None),
        ("number", "version 1.2.3", None),
        ("number", "9" * 5000, None),
        ("email", "It's <o'neil+x@mail.example.org>.", "o'neil+x@mail.example.org"),
        ("email", "zoë@example.org, thanks", "zoë@example.org"),
        ("email", "我的邮箱是ada@example.org谢谢", "ada@example.org"),
        ("email", "me@home", None),
        ("url", "(see https://example.org/a_(b)?c=1).", "https://example.org/a_(b)?c=1"),
        ("url", "on example.org.", "example.org"),
        ("url", "first.last@example.org", None),
        ("phone_number", "ring +44 (0)20 7946 0000 today", "+442079460000"),
        ("phone_number", "(202) 555-0100", "2025550100"),
        ("phone_number", "on 2031-05-14, order 1234", None),
        ("time", "tomorrow at 3pm", "2031-05-15T15:00:00+00:00"),
        ("time", "3:15 p.m. on Friday", "2031-05-16T15:15:00+00:00"),
        ("time", "monday at 9 please", "2031-05-19T09:00:00+00:00"),
        ("time", "tomorrow at 3", "2031-05-15T15:00:00+00:00"),
        ("time", "tomorrow evening at 8", "2031-05-15T20:00:00+00:00"),
        ("time", "tonight at 8:30", "2031-05-14T20:30:00+00:00"),
        ("time", "9:30", "2031-05-15T09:30:00+00:00"),
        ("time", "12 am", "2031-05-15T00:00:00+00:00"),
        ("time", "noon", "2031-05-14T12:00:00+00:00"),
        ("time", "May 14th", "2031-05-14T00:00:00+00:00"),
        ("time", "the 3rd of May", "2032-05-03T00:00:00+00:00"),
        ("time", "born 3/4/85", "1985-03-04T00:00:00+00:00"),
        ("time", "2031-06-07 08:09", "2031-06-07T08:09:00+00:00"),
        ("time", "2031-06-07T08:09:00+02:00", "2031-06-07T08:09:00+02:00"),
        ("time", "in 2 hours", "2031-05-14T12:00:00+00:00"),
        ("time", "may I have a 12, I sat in the sun", None),
        ("time", "31 February 2031", None),
        ("time", "25:61", None),
    ],
    ids=lambda part: str(part)[:30],
)
def test_entities(kind, text, wanted):
    assert value(kind, text) == wanted


@pytest.mark.parametrize(
    ("locale", "kind", "text", "wanted"),
    [
        ("en", "number", "1.250", 1.25),
        ("de", "number", "1.250", 1250),
        ("en_US", "time", "03/04/2031", "2031-03-04T00:00:00+00:00"),
        ("en_GB", "time", "03/04/2031", "2031-04-03T00:00:00+00:00"),
        ("nl", "time", "2031-03-04", "2031-03-04T00:00:00+00:00"),
        ("nl", "time", "graag morgen om 14:30", "2031-05-15T14:30:00+00:00"),
        ("de", "time", "am 3. Oktober", "2031-10-03T00:00:00+00:00"),
        ("es", "time", "el viernes a las 16:00", "2031-05-16T16:00:00+00:00"),
    ],
)
def test_the_locale_settles_what_is_ambiguous(locale, kind, text, wanted):
    assert value(kind, text, locale) == wanted
