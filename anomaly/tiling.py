"""The sizes that an autoencoder's crops and patches may have."""

from anomaly.ssim import WINDOW_SIZE
from data_pipelines.errors import FlawbenchError
from data_pipelines.limits import require_at_most


def require_tiling(config: object, *, multiple: int) -> None:
    """Crops and patches must suit the network and SSIM's window, and cover the image."""
    for name in ("patch_size", "crop_size"):
        if (value := getattr(config, name)) % multiple or value < WINDOW_SIZE:
            raise FlawbenchError(
                f"{name} must be a multiple of {multiple} above {WINDOW_SIZE}, not {value}"
            )
    require_at_most(config, "stride", "patch_size")
    require_at_most(config, "crop_size", "patch_size")
    require_at_most(config, "patch_size", "working_size")
