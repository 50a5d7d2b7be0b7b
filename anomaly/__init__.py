"""Methods that learn from good images only, and their parts: SSIM, multi-Otsu, DEC and networks.

Images are (height, width, channels) floats in [0, 1]. docs/api.md lists the exports.
"""

from anomaly.autoencoder.networks import Autoencoder
from anomaly.baselines.bottleneck.model import BottleneckAutoencoder
from anomaly.dec import clustering_loss, initial_centres, log_assignments, log_targets
from anomaly.layers import initial_variables
from anomaly.otsu import multi_otsu, otsu_thresholds
from anomaly.repair.model import Repairer
from anomaly.repair.synthetic_defects import draw_defects
from anomaly.ssim import dissimilarity_map

__all__ = [
    "Autoencoder",
    "BottleneckAutoencoder",
    "Repairer",
    "clustering_loss",
    "dissimilarity_map",
    "draw_defects",
    "initial_centres",
    "initial_variables",
    "log_assignments",
    "log_targets",
    "multi_otsu",
    "otsu_thresholds",
]
