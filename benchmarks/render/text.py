"""Users' text in Markdown and in file names, such that it stays text."""

import re
from pathlib import Path

from inspection.runtime.fingerprints import fingerprint


def escape(text: str) -> str:
    """Markdown that reads as the text, on one line."""
    # An underscore inside a word, as in metal_nut, is not emphasis.
    special = r"[\\`*\[\]<>|&~#$!]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.splitlines()))


def code(text: str) -> str:
    """A Markdown code span, whatever backticks the text holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"


def lines_of(page: Path) -> list[str]:
    return page.read_text(encoding="utf-8-sig", errors="replace").splitlines()


_LONGEST = 100


def safe_name(text: str) -> str:
    """The text if it is plain and short; else what can be kept, and a hash to keep it distinct."""
    safe = re.sub(r"[^\w.,=+-]|^\.", "_", text, flags=re.ASCII)[:_LONGEST]
    return text if safe == text else f"{safe}+{fingerprint(text)[:8]}"
