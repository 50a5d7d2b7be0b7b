"""Users' text as part of a file's name."""

import re

from inspection.fingerprints import fingerprint

_LONGEST = 100


def safe_name(text: str) -> str:
    """The text if it is plain and short; else what can be kept, and a hash to keep it distinct."""
    safe = re.sub(r"[^\w.,=+-]|^\.", "_", text, flags=re.ASCII)[:_LONGEST]
    return text if safe == text else f"{safe}+{fingerprint(text)[:8]}"
