"""Putting users' text into Markdown so that it stays text."""

import re


def escape(text: str) -> str:
    # An underscore inside a word, as in metal_nut, is not emphasis.
    special = r"[\\`*\[\]<>|&~#$!]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.splitlines()))


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"
