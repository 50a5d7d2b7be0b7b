"""From files to arrays: the image reader, data sets, patches, crops and the wavelet transform.

Images are (height, width, channels) floats in [0, 1]. docs/api.md lists the exports.
"""

# ruff: noqa: E402

import os

MOST_PIXELS = 2**28
# With this, OpenCV refuses a larger picture from its header. It looks only once, as it loads, so
# this comes before the imports.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MOST_PIXELS))

from data_pipelines.datasets.category import Category, read_category
from data_pipelines.datasets.data_set import DataSet
from data_pipelines.io.images import read_image
from data_pipelines.transforms.crops import ImagePool, make_pool, random_crops, random_flips
from data_pipelines.transforms.patches import (
    extract_patches,
    patch_origins,
    patch_peaks,
    stitch_patches,
)
from data_pipelines.transforms.wavelets import dwt2

__all__ = [
    "Category",
    "DataSet",
    "ImagePool",
    "dwt2",
    "extract_patches",
    "make_pool",
    "patch_origins",
    "patch_peaks",
    "random_crops",
    "random_flips",
    "read_category",
    "read_image",
    "stitch_patches",
]
