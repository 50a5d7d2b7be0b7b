"""Table 14 of the autoencoder paper: how many good and defective images are judged rightly."""

import sys

from benchmarks import harness
from benchmarks.declarations import Column, Panel, Table

_ACCURACY = (Column("good", "good_accuracy"), Column("defect", "defect_accuracy"))

TABLE = Table(
    id="mvtec_table14",
    title="Table 14: accuracy on good and defective images",
    categories=("carpet", "grid"),
    methods=("sae", "sae_dec", "iae", "iae_dec"),
    quoted=("ae_ssim", "ae_l2", "anogan", "cnn_dict"),
    seeds=(0,),
    panels=(
        Panel(
            "At the paper's threshold",
            "Protocol `paper`: an image is defective when its score is above the constant in "
            "the paper's Table 7. The paper does not say how it chose that constant.",
            "paper",
            _ACCURACY,
        ),
        Panel(
            "At a calibrated threshold",
            "Protocol `calibrated`: the threshold is set on a fifth of the good training images, "
            "which the model never saw.",
            "calibrated",
            _ACCURACY,
        ),
        Panel(
            "Without a threshold",
            "Reconstruction error is the mean of 1 - SSIM over the good test images.",
            "",
            (
                Column("image AUROC", "image_auroc"),
                Column("reconstruction error", "reconstruction_error"),
            ),
            timed=True,
        ),
    ),
)

if __name__ == "__main__":
    sys.exit(harness.main([TABLE], sys.argv[1:]))
