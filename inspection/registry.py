"""Every method, by name."""

from anomaly.autoencoder.methods import autoencoder
from anomaly.baselines.methods import ANOGAN, CNN_DICT, bottleneck
from anomaly.memory.method import MEMORY
from anomaly.patchcore import PATCHCORE
from anomaly.repair.method import REPAIR
from classifiers.tsdnet.methods import FUSED, tsdnet
from flawbench_core.method import Method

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


def find_method(name: str) -> Method:
    return METHODS[name]
