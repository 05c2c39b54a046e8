"""Which version of a text a conversation gets."""

import pytest

from cuecard.bots.bot import check_bot


@pytest.mark.parametrize(
    ("locale", "available", "chosen"),
    [
        ("zh-Hant-TW", "zh zh_CN zh_TW", "zh_TW"),
        ("zh-Hant-TW", "zh_Hans zh_Hant", "zh_Hant"),
        ("zh-HK", "zh zh_TW", "zh_TW"),
        ("zh-TW", "fr zh", "zh"),
        ("zh", "zh_TW zh_CN", "zh_CN"),
        ("sr-Latn", "sr sr_Latn_RS", "sr_Latn_RS"),
        ("nb-NO", "fr no", "no"),
        ("no", "fr nb", "nb"),
        ("pt", "fr pt_BR", "pt_BR"),
        ("de_CH", "de_AT de_DE", "de_DE"),
        ("nl_BE.FORMAL", "nl nl.FORMAL nl_BE", "nl_BE"),
        ("nl_BE.FORMAL", "nl_NL nl nl.FORMAL", "nl.FORMAL"),
        ("nl.INFORMAL", "nl.FORMAL nl", "nl"),
        ("en_US", "en_GB", "en"),
        ("en-gb", "en_GB", "en_GB"),
        ("ja", "fr", "en"),
    ],
)
def test_the_nearest_serves(play, locale, available, chosen):
    names = available.split()
    files = {
        "translations.csv": f"text,{','.join(names)}\nen,{','.join(names)}\n",
        "word.yaml": "$i18n: true\n" + "".join(f"'{name}': '{name}'\n" for name in [*names, "en"]),
    }
    source = '@text _("en")\ndialog main, do: say "#{_("en")} #{@text} #{@word}"'
    play(source, files=files, locale=locale).start().bot(f"{chosen} {chosen} {chosen}")


def test_the_conversations_locale_is_the_users_or_the_bots_until_it_is_switched(play):
    source = """dialog main do
      say conversation.locale
      user.locale = "fr"; say conversation.locale
      remember user.locale
      switch_language "de"; user.locale = "es"; say conversation.locale
    end"""
    chat = play(source, files={"app.yaml": "locale: nl"}).start().bot("nl", "fr", "de")
    chat.switch(id="c2").start().bot("fr", "fr", "de")
    chat.switch(id="c3", user_id="u2", locale="pt").start().bot("pt", "fr", "de")


def test_visitors_share_the_constants_of_the_bots_own_locales(play):
    source = '@hello %{"$i18n" => true, en: "Hello", nl: "Hallo"}\ndialog main, do: say "#{@hello} #{@rows[0].n}"'
    chat = play(source, files={"rows.csv": "n,m\n1,2\n"})
    for number in range(100):
        chat.switch(id=f"nl{number}", locale=f"nl_{number:03}").start().bot("Hallo 1")
        chat.switch(id=f"fr{number}", locale=f"fr_{number:03}").start().bot("Hello 1")
    assert {locale for locale, _ in chat.loaded.versions.current.constants} == {"en", "nl"}


def test_check_names_missing_and_unused_translations(tmp_path):
    def problems(script):
        (tmp_path / "main.bubble").write_text(f"dialog main do\n{script}\nend")
        return [(one.place.file, one.place.line, one.code, one.message) for one in check_bot(tmp_path)]

    (tmp_path / "translations.csv").write_text("text,nl,nl_BE,de,en_GB\nHi #{user.id},Hoi,,Hallo,\nGoodbye,Dag,,,\n")
    missing, unused = problems('say _("Hi #{user.id}")\nsay _("Goodbye!")')
    assert missing[:3] == ("main.bubble", 3, "missing-translation") and "into nl, nl_BE, de;" in missing[3]
    assert unused[:3] == ("translations.csv", 3, "unused-translation") and "`Goodbye!`" in unused[3]
    assert "into de;" in problems('say _("Goodbye")')[0][3]
    assert problems("say _(message)") == []
