"""Methods that learn from labelled defects, and their parts: windows, a CNN and its judgment.

Images are (height, width, channels) floats in [0, 1]. docs/api.md lists the exports.
"""

from classifiers.judgment import judge
from classifiers.random_windows import cut_windows, defective_windows, good_windows, hardest_windows
from classifiers.tsdnet.network import PatchCnn

__all__ = [
    "PatchCnn",
    "cut_windows",
    "defective_windows",
    "good_windows",
    "hardest_windows",
    "judge",
]
