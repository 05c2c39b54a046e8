from base64 import b64encode
from urllib.parse import quote

import pytest

from cuecard.redaction import map_strings, redact, spellings

SECRET = 'open/"sesame" 123'


def test_a_secret_inside_another_leaves_nothing_of_the_longer_one():
    assert redact("abcdef, abcdef-ghi", ["abcdef", "abcdef-ghi"]) == "[secret], [secret]"


def test_short_values_are_left():
    assert redact("true 12345", ["", "true", "12345"]) == "true 12345"
    assert redact("true 123", ["true", "123"], "***", shortest=4) == "*** 123"


@pytest.mark.parametrize("before", ["", "a:", "ab:", "abc:"])
def test_a_secret_is_found_in_its_encodings(before):
    secrets = spellings({"key": SECRET}).values()
    assert "[secret]" in redact(b64encode(f"{before}{SECRET}!".encode()).decode(), secrets)
    assert redact(before + quote(SECRET, safe=""), secrets) == f"{before}[secret]"


def test_keys_and_nested_strings_are_changed():
    assert map_strings({"a": ["b", 1, None]}, str.upper) == {"A": ["B", 1, None]}
