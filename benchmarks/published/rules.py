"""What is particular to the papers' methods: their decision rules, and the notes that they need.

Only this module tells their configs apart. Any other method gets None, False or no note.
"""

from collections.abc import Collection, Iterable

from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig
from anomaly.baselines.config import BaselineConfig
from benchmarks import published
from classifiers.tsdnet.config import TsdnetConfig
from flawbench_core.config import Config, settings_of

MINIMUM_AREA_NOTE = (
    "The baselines are judged by MVTec's rule instead: a region counts if it covers "
    "`minimum_area` of the image, by default 0.1%, and the threshold is the lowest that leaves "
    "none in the held-out good images."
)
# The figures of examples show each paper's headline model, its baselines and ours. These others
# show only where a table has nothing else.
MINOR_VARIANTS = ("sae", "iae", "iae_dec", "memory", "patchcore", *published.TSDNET_METHODS)
MINOR_WINDOW_VARIANTS = ("tsdnet_raw",)
LOG_ODDS_MAPS = ("repair",)


def paper_threshold(category: str, method: str, config: Config) -> float | None:
    """The paper's constant. Those of the autoencoder paper suit its Otsu score alone."""
    if isinstance(config, AutoencoderConfig) and config.patch_score != "otsu":
        return None
    return published.threshold(category, method)


def minimum_area(config: Config) -> float | None:
    """For a method that MVTec's rule judges: the share of an image that a region must cover."""
    return config.minimum_area if isinstance(config, BaselineConfig) else None


def counts_windows(config: Config) -> bool:
    """Whether a score is a number of windows, so that a threshold is a whole number too."""
    return isinstance(config, TsdnetConfig) and config.rule != "peak"


def wavelet(config: Config) -> str | None:
    """The one whose sub-bands the network sees."""
    return config.wavelet if isinstance(config, TsdnetConfig) and config.bands != "none" else None


def loss_ratio(config: Config) -> float | None:
    """Of the SSIM loss to the clustering loss, as in Table 6."""
    return config.ssim_weight if isinstance(config, ClusteredConfig) else None


def departures(method: str, config: Config, full: Config) -> dict[str, tuple[object, object]]:
    """A baseline's settings that differ, each with the published value, which `full` holds."""
    if method not in published.BASELINES:
        return {}
    ours, theirs = settings_of(config), settings_of(full)
    return {name: (value, theirs[name]) for name, value in ours.items() if value != theirs[name]}


def clustering_note(configs: Iterable[Config]) -> str:
    """For the foot of a table whose rows start from these configs."""
    if not (first := next((x for x in configs if isinstance(x, ClusteredConfig)), None)):
        return ""
    return (
        "The paper leaves the scale of its clustering loss open. Unless a row says otherwise, "
        f"ours is {first.dec_scale:g} times the mean KL divergence of a latent vector, and "
        "the loss ratio applies to that."
    )


def training_note(methods: Collection[str]) -> str:
    """For the figure of these methods' losses."""
    if "repair" not in methods:
        return ""
    return "Repair's 1 - SSIM gives extra weight to its drawn defects."


def mining_note(configs: Iterable[Config]) -> str:
    """For the figure of learning curves, from the configs that trained in several stages."""
    if not any(isinstance(config, TsdnetConfig) for config in configs):
        return ""
    return "A round of mining adds hard windows, so its curve jumps."
