"""A job: one method, to be fitted to one category, or one fold of it, at one seed."""

import dataclasses

from data_pipelines.datasets.category import Category
from data_pipelines.preprocessing import Preprocessing
from data_pipelines.validation import InputSpec
from flawbench_core.config import Config
from flawbench_core.method import Method, Thresholds
from inspection.training.preparation import Prepared, prepare


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """All that a run is made from.

    Attributes:
        prepared: From `prepare_category`.
        constant: The paper's thresholds or the method's own, if there are any.
        minimum_area: For a method that MVTec's rule judges: a region's least share of the image.
        optional: As for a table's `Row`.
        by_default: Whether it is fitted as `flawbench fit` does, under the protocol `default`.
    """

    label: str
    category: Category
    prepared: Prepared
    constant: Thresholds | None = None
    minimum_area: float | None = None
    optional: bool = False
    by_default: bool = False

    @property
    def method(self) -> Method:
        return self.prepared.method

    @property
    def config(self) -> Config:
        return self.prepared.config

    @property
    def seed(self) -> int:
        return self.prepared.training.seed

    @property
    def preprocessing(self) -> Preprocessing:
        return self.prepared.training.preprocessing


def prepare_category(method: Method, config: Config, category: Category, *, seed: int) -> Prepared:
    """Splits the training images, and checks that they and the test images suit the config."""
    prepared = prepare(method, config, category.train, seed=seed)
    preprocessing, test = prepared.training.preprocessing, [x.image for x in category.test]
    preprocessing.require_patch_fits(test, patch_size=config.patch_size)
    input_spec = InputSpec.for_training(category.train.images, preprocessing)
    for image in test:
        input_spec.require_comparable(image, preprocessing)
    return prepared
