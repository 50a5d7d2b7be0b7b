"""A job: one method, to be fitted to one category, or one fold of it, at one seed."""

import dataclasses
import functools

from anomaly.baselines.config import BaselineConfig
from data_pipelines.datasets.category import Category
from data_pipelines.preprocessing import Preprocessing
from data_pipelines.validation import InputSpec
from flawbench_core.config import Config
from flawbench_core.method import Method, Thresholds
from inspection.training.preparation import Prepared, prepare


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Creating a job checks that the images suit the config.

    Attributes:
        constant: The paper's thresholds or the method's own, if there are any.
        optional: As for a table's `Row`.
        by_default: Whether it is fitted as `flawbench fit` does, under the protocol `default`.
    """

    label: str
    category: Category
    method: Method
    config: Config
    seed: int
    constant: Thresholds | None
    optional: bool = False
    by_default: bool = False

    def __post_init__(self) -> None:
        test = [sample.image for sample in self.category.test]
        self.preprocessing.require_patch_fits(test, patch_size=self.config.patch_size)
        input_spec = InputSpec.for_training(self.category.train.images, self.preprocessing)
        for image in test:
            input_spec.require_comparable(image, self.preprocessing)

    @functools.cached_property
    def prepared(self) -> Prepared:
        return prepare(self.method, self.config, self.category.train, seed=self.seed)

    @property
    def minimum_area(self) -> float | None:
        """For a method that MVTec's rule judges."""
        return self.config.minimum_area if isinstance(self.config, BaselineConfig) else None

    @property
    def preprocessing(self) -> Preprocessing:
        return self.prepared.training.preprocessing
