"""A job: one method, to be fitted to one category at one seed."""

import dataclasses

from data_pipelines.category import Category
from data_pipelines.method import Config, Method, Thresholds
from data_pipelines.preprocessing import Preprocessing, require_comparable


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Creating a job checks that the images suit the config.

    Attributes:
        constant: The paper's thresholds or the method's own, if there are any.
    """

    label: str
    category: Category
    method: Method
    config: Config
    seed: int
    constant: Thresholds | None

    def __post_init__(self) -> None:
        self.preprocessing.require_patch_fits(
            self.category.images, patch_size=self.config.patch_size
        )
        require_comparable(self.category.train, [sample.image for sample in self.category.test])

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.for_training(
            self.category.train, working_size=self.config.working_size
        )
