"""Terms and fingerprints are stored, so they must stay what format 1 made them."""

import pytest

from cuecard.memory.duplicates import fingerprint
from cuecard.search.terms import terms


@pytest.mark.parametrize(
    ("text", "stored_terms", "stored_fingerprint"),
    [
        ("Søren can’t pay the 1,200.50 € fees", "søren can t pay the 1 200 50 fee", "07256c72c73521e83d067713a283a8d0"),
        ("École, Straße, кошки", "ecol strass кошк", "cb2461bd04f673f6da95254fd4ef5f59"),
        ("〆切はﾗｰﾒﾝ iPhone", "〆切 切は はラ ラー ーメ メン iphon 切", "1ad600fdb7e49703285d67cf8d37594b"),
        ("고양이를 กาแฟ", "고양 양이 이를 กา าแ แฟ 고 양 이 를", "fd08fed81c87a5158e1539d3d86bb676"),
        ("really -5 mW, plan A", "realli 5 mw plan a", "a6d634e7e327ec43cf342e5daccfdd12"),
    ],
)
def test_a_text_is_indexed_as_it_was(text, stored_terms, stored_fingerprint):
    assert (" ".join(terms(text)), fingerprint(text).hex()) == (stored_terms, stored_fingerprint)
