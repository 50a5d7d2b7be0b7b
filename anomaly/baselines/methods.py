"""The baselines as methods. At the `full` budget each has its published settings."""

import dataclasses

from anomaly.baselines import cnn_dict
from anomaly.baselines.anogan import scoring as anogan_scoring
from anomaly.baselines.anogan import training as anogan_training
from anomaly.baselines.anogan.model import AnoganConfig
from anomaly.baselines.bottleneck import scoring as bottleneck_scoring
from anomaly.baselines.bottleneck import training as bottleneck_training
from anomaly.baselines.bottleneck.model import BottleneckConfig, Distance
from flawbench_core.method import Method, PublishedWeights


def bottleneck(title: str, distance: Distance) -> Method:
    """The bottleneck autoencoder, which this distance both trains and scores."""
    full = BottleneckConfig(distance=distance)
    standard = dataclasses.replace(
        full,
        working_size=128,
        patch_size=64,
        stride=15,
        batch_size=8,
        steps=12_000,
        learning_rate=1e-3,
        schedule="one_cycle",
    )
    quick = dataclasses.replace(standard, stride=30, steps=1500)
    budgets = {"quick": quick, "standard": standard, "full": full}
    return Method(title, {**budgets}, bottleneck_training.fit, bottleneck_scoring.score)


_SMALL_GAN = AnoganConfig(
    working_size=128,
    patch_size=32,
    stride=32,
    width=32,
    batch_size=32,
    steps=4000,
    search_steps=100,
)
ANOGAN = Method(
    "AnoGAN",
    {
        "quick": dataclasses.replace(_SMALL_GAN, steps=1000, search_steps=20, search_rate=0.1),
        "standard": _SMALL_GAN,
        "full": AnoganConfig(),
    },
    anogan_training.fit,
    anogan_scoring.score,
    restore=lambda saved: anogan_training.Gan(**saved),
)

CNN_DICT = Method(
    "CNN Dict",
    {
        "quick": cnn_dict.DictionaryConfig(stride=8, patches=2000),
        "standard": cnn_dict.DictionaryConfig(),
        "full": cnn_dict.DictionaryConfig(),
    },
    cnn_dict.fit,
    cnn_dict.score,
    weights=PublishedWeights(
        "timm/resnet18.tv_in1k",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
        revision="bbd144b3e5565108aad885f145491d11bc6ce807",
    ),
)
