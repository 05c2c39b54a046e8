import random
from math import log

import pytest

from cuecard.memory import Memory


def texts(found):
    return [each.content for each in found]


@pytest.mark.parametrize(
    ("query", "match", "other"),
    [
        ("cat", "Lena has two cats", "The location is secret"),
        ("Where is she running?", "Lena runs in a park", "Where she is, is secret"),
        ("the who", "Lena saw The Who", "Omar sails"),
        ("omar", "Omar's boat", "Lena's boat"),
        ("ECOLE", "Elle va à l'école", "Elle va au marché"),
        ("strasse", "Die Straße ist eng", "Der Weg ist eng"),
        ("кошка", "Лена любит кошек и кошку", "Лена любит собак"),
        ("किताब", "मेरी किताबें नई हैं", "मेरा कुत्ता बड़ा है"),
        ("花生", "小王对花生过敏", "小王是学生"),
        ("猫", "小王喜欢猫和鱼", "小王喜欢狗"),
        ("猫叫什么", "她的猫是咪咪", "她的狗是旺财"),
        ("ラーメン", "田中さんはﾗｰﾒﾝが好きです", "田中さんは寿司が好きです"),
        ("iphone", "她买了iPhone手机", "她买了华为手机"),
        ("고양이", "민수는 고양이를 좋아해요", "민수는 커피를 좋아해요"),
        ("กาแฟ", "ฉันชอบดื่มกาแฟมาก", "ฉันชอบดื่มชา"),
        ('"boat" NEAR(* -x:%\'); --', "Omar has a boat", "Lena rows"),
    ],
)
def test_words_match_in_any_language(mem, query, match, other):
    mem.remember(match)
    mem.remember(other)
    assert texts(mem.recall(query)) == [match]


def test_a_question_brings_the_answer_that_followed_it(mem, wait):
    question, answer = "Ann: How long have you been married?", "Bob: Five years already"
    for text in ("Ann: Hello", question, answer, "Ann: Lovely", "Is the shop open?"):
        mem.remember(text, "fact" if text == question else "note")
    wait(days=1)
    for text in ("The site is shop.example/?page=2", "Plays chess"):
        mem.remember(text)
    assert texts(mem.recall("married")) == [question, answer]
    assert texts(mem.recall("married", type="fact")) == [question]
    assert len(mem.recall("open")) == len(mem.recall("site")) == 1


def test_a_query_without_words_matches_nothing(mem):
    mem.remember("Lena rows")
    assert mem.recall("%") == mem.recall("*") == []


@pytest.mark.parametrize("query", ["", "locker"])
def test_limits_and_types(mem, query):
    for number in range(36):
        mem.remember(f"Locker {number}", ["preference", "fact", "event"][number % 3])
    assert [len(mem.recall(query, limit, "fact")) for limit in (0, 3, -1)] == [10, 3, 12]
    assert {found.type for found in mem.recall(query, -1, "!event")} == {"preference", "fact"}
    preferences = [found.type == "preference" for found in mem.recall(query, 2)]
    assert preferences == ([] if query else [True] * 12) + [False] * 2


def test_importance_and_recency_only_break_ties(mem, wait):
    mem.remember("tea at dawn")
    wait(days=9)
    for content, importance in [("tea at noon", 0.9), ("tea at dusk", 0.5), ("green tea daily", 0)]:
        mem.remember(content, importance=importance)
    assert texts(mem.recall("green tea")) == ["green tea daily", "tea at noon", "tea at dusk", "tea at dawn"]


@pytest.mark.parametrize("seed", range(5))
def test_without_a_query_the_recent_and_important_come_first(mem, wait, seed):
    rng, scores = random.Random(seed), {}
    for age in range(40 + 8 * seed, 8 * seed, -1):
        made = mem.remember(f"Day {age}", rng.choice(["fact", "note"]), rng.random())
        scores[made.content] = 0.6 * max(0, 1 - age / 30) + 0.4 * made.importance
        wait(days=1)
    wait(days=8 * seed)
    assert texts(mem.recall(limit=4)) == sorted(scores, key=scores.get, reverse=True)[:4]


@pytest.mark.parametrize("seed", range(3))
def test_recall_ranks_as_plain_bm25_does(mem, seed):
    rng, vocabulary = random.Random(seed), [f"w{number}" for number in range(40)]
    for number in range(150):
        words = rng.choices(vocabulary, [1 / rank for rank in range(1, 41)], k=rng.randint(2, 12))
        made = mem.remember(" ".join([*words, str(number)]))
        if number % 5 == 0:
            mem.forget(made.id)
    every = [text.split() for text in texts(mem.recall(limit=-1))]
    average = sum(map(len, every)) / len(every)
    having = {word: sum(word in words for words in every) for word in vocabulary}

    def score(words, query):
        norm = 1.2 * (0.25 + 0.75 * len(words) / average)
        idf = {word: log(1 + (len(every) - having[word] + 0.5) / (having[word] + 0.5)) for word in query}
        return sum(idf[word] * words.count(word) / (words.count(word) + norm) for word in query)

    for _ in range(30):
        query = rng.sample(vocabulary, rng.randint(1, 6))
        best = sorted(filter(None, (score(words, query) for words in every)), reverse=True)[:5]
        assert [score(text.split(), query) for text in texts(mem.recall(" ".join(query), 5))] == pytest.approx(best)


def test_a_common_word_does_not_hide_the_memory_that_repeats_it(store):
    mem = Memory(store, depth=5)
    wanted = mem.remember("tea, tea, more tea").content
    for number in range(20):
        mem.remember(f"tea {number}")
    assert texts(mem.recall("tea", 1)) == [wanted]


def test_common_words_do_not_hide_the_memory_that_has_them_all(store):
    mem = Memory(store, depth=5)
    wanted = mem.remember("Lena birthday cake order").content
    for number in range(20):
        for word in ("Lena", "birthday", "other"):
            mem.remember(f"{word} entry {number}")
    assert texts(mem.recall("Lena's birthday", 1)) == [wanted]
    assert len(mem.recall("Lena's birthday", -1)) == 41
