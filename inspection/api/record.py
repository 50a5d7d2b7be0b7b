"""All that a user's model consists of."""

import dataclasses

from data_pipelines.duplicates import Seen
from data_pipelines.validation import InputSpec
from inspection.calibration import Calibration
from inspection.detector import Detector


@dataclasses.dataclass(frozen=True)
class Record:
    """A detector that has a threshold, and what is needed to use it safely.

    Attributes:
        method: Its name in the registry.
        asked_rate: The false-alarm rate that the user named, if any.
        seen: The images that it was fitted to, or chose its own from.
        notes: What fitting found, in sentences.
        suspects: The good images that looked defective, worst first.
    """

    method: str
    detector: Detector
    input_spec: InputSpec
    asked_rate: float | None
    seen: Seen = dataclasses.field(repr=False)
    notes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()

    @property
    def calibration(self) -> Calibration:
        assert self.detector.calibration is not None
        return self.detector.calibration
