"""What the checks know about a statement or built-in function, which the interpreter defines."""

from msgspec import Struct

UPLOADS = ("image", "file", "audio", "video", "location")
"""The atoms that `expecting:` takes."""
HTTP_METHODS = ("get", "post", "put", "patch", "delete")
"""Each has a builtin, such as `http_get`."""
HTTP_OPTIONS = frozenset(["json", "form", "body", "headers", "params", "redirect", "timeout"])
UNSUPPORTED_QUERY_OPERATORS = ("_geo", "_geo_poly", "_time")
PREFILLED_CONSENT = "only the customer can answer a yes/no question, so it takes no `prefill:`"


class Signature(Struct, frozen=True):
    least: int
    most: int
    """How many arguments it takes. Trailing pairs count as one more argument unless it has `options`."""
    options: frozenset[str] = frozenset()
    any_options: bool = False
    converses: bool = False
    """It speaks, waits for the user or changes the dialog stack, so that only a dialog may use it."""
    statement: bool = False
    """Written alone as a bare name, it is a call and not a variable."""


TEST_SIGNATURES = {
    **dict.fromkeys(["show", "pause", "model_says", "model_fails", "unmock"], Signature(1, 1)),
    **dict.fromkeys(["refute", "expect_result", "fail"], Signature(1, 1)),
    **dict.fromkeys(["emit", "model_calls", "expect_call", "refute_call", "assert"], Signature(1, 2)),
    **dict.fromkeys(["mock", "mock_tool"], Signature(2, 2)),
    **dict.fromkeys(["mock_http", "model_says_and_calls"], Signature(2, 3)),
    **dict.fromkeys(["operator_takes_over", "operator_says"], Signature(1, 1)),
    **dict.fromkeys(["operator_releases", "operator_closes"], Signature(0, 0, statement=True)),
    "expect_transfer": Signature(0, 1, statement=True),
    "say": Signature(1, 1, frozenset(["data"])),
    "expect": Signature(1, 1, frozenset(["quick_replies"])),
}
"""The builtins of `test` blocks. They are listed here so that loading a bot needs none of the code that runs tests."""
