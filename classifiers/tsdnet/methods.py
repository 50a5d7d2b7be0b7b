"""TSDNet and its variants as methods, with their settings at each budget."""

import operator

from classifiers.tsdnet.config import TsdnetConfig
from classifiers.tsdnet.scoring import score
from classifiers.tsdnet.training import TsdnetState, fit
from flawbench_core.config import with_settings
from flawbench_core.method import Method, Resizing, Thresholds, Usage

_BUDGETS: dict[str, dict[str, object]] = {
    "quick": {"steps": 400},
    "standard": {},
    "full": {"steps": 10_000, "batch_size": 128},
}
FUSED: dict[str, object] = {
    "bands": "all",
    "mining_rounds": 3,
    "rule": "peak",
    "head": "maximum",
    "defect_windows": 64,
}


def tsdnet(title: str, **changes: object) -> Method:
    """The paper's model, with these settings changed."""
    config = with_settings(TsdnetConfig(), changes)
    return Method(
        title,
        {budget: with_settings(config, settings) for budget, settings in _BUDGETS.items()},
        fit,
        score,
        restore=lambda saved: TsdnetState(saved["variables"], Usage(**saved["usage"])),
        supervised=True,
        resizing=lambda config: Resizing(height=config.working_height),
        # Under every rule, a score above 0 means that some window is above even odds.
        fixed_thresholds=Thresholds(image=0.0, pixel=0.0),
        usage=operator.attrgetter("usage"),
    )
