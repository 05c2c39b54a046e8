"""Reading the examples out of the manual's pages."""

import re


def blocks(page, language):
    """The words after the language, and the text, of each fenced block."""
    return re.findall(rf"^```{language}\b ?(.*)\n((?s:.*?))^```", page.read_text("utf-8"), re.MULTILINE)
