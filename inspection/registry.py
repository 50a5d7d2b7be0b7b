"""Every method by its name: the built-in ones, and those from outside."""

from anomaly.autoencoder.methods import autoencoder
from anomaly.baselines.methods import ANOGAN, CNN_DICT, bottleneck
from anomaly.memory.method import MEMORY
from anomaly.patchcore import PATCHCORE
from anomaly.repair.method import REPAIR
from classifiers.tsdnet.methods import FUSED, tsdnet
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection.extending import contract, plugins

METHODS: dict[str, Method] = {
    "sae": autoencoder("SAE", "simple", clustered=False),
    "sae_dec": autoencoder("SAE + DEC", "simple", clustered=True),
    "iae": autoencoder("IAE", "inception", clustered=False),
    "iae_dec": autoencoder("IAE + DEC", "inception", clustered=True),
    "ae_ssim": bottleneck("AE (SSIM)", "ssim"),
    "ae_l2": bottleneck("AE (L2)", "l2"),
    "anogan": ANOGAN,
    "cnn_dict": CNN_DICT,
    "repair": REPAIR,
    "tsdnet": tsdnet("TSDNet"),
    "tsdnet_raw": tsdnet("TSDNet, no wavelet", bands="none"),
    "tsdnet_fused": tsdnet("TSDNet fused (ours)", **FUSED),
    "memory": MEMORY,
    "patchcore": PATCHCORE,
}
# The best mean image AUROC on the leaderboard's even-numbered files. A test holds it to that.
DEFAULT_METHOD = "memory"

_objects: dict[str, Method] = {}


def register(method: Method) -> str:
    """A name for a program's own object. It replaces any earlier one with the same title."""
    for name, built_in in METHODS.items():
        if method is built_in:
            return name
    name = plugins.name_for_object(str(method.title))
    _objects[name] = contract.checked(name, method)
    return name


def find_method(name: str) -> Method:
    """A built-in, installed or registered method, or one that is named as `module:NAME`."""
    if known := METHODS.get(name) or _objects.get(name):
        return known
    if (method := plugins.load(plugins.METHODS, name, Method)) is None:
        names = ", ".join(METHODS | plugins.installed(plugins.METHODS))
        raise FlawbenchError(f"unknown method '{name}'; choose from {names}, or give module:NAME")
    return contract.checked(name, method)


def resolve(method: str | Method) -> tuple[str, Method]:
    """The name and the method for what a user has given."""
    if not isinstance(method, str | Method):
        raise FlawbenchError(f"a method is a name or a Method, not a {type(method).__name__}")
    name = plugins.normalise(method) if isinstance(method, str) else register(method)
    return name, find_method(name)


def is_at_hand(name: str) -> bool:
    """Whether a name from a file may be looked up: that must import nothing unasked."""
    return name in METHODS or name in _objects or plugins.is_at_hand(plugins.METHODS, name)
