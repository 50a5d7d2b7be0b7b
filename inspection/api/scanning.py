"""The first step of a fit: reading a user's images, and settling which are used and how."""

import dataclasses
from collections.abc import Sequence

from data_pipelines.datasets.category import TrainingFiles, require_one_label
from data_pipelines.duplicates import groups_of
from data_pipelines.io.appearance import WHITE_16_BIT
from data_pipelines.io.images import ImageFile
from data_pipelines.io.sources import Images, Sources, gather
from data_pipelines.preprocessing import Preprocessing, usual_peak
from data_pipelines.validation import InputSpec
from flawbench_core.config import Config
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection.api import inputs, screening
from inspection.training.preparation import preprocessing_for


@dataclasses.dataclass(frozen=True)
class Scan:
    """The images that a model can be fitted to.

    Attributes:
        good_sources: All that the user gave as good, for the files' names.
        defective: Those that can be read, with or without masks.
        notes: Which images are left out, and why.
    """

    files: TrainingFiles
    good_sources: Sources
    defective: Sequence[ImageFile]
    defective_sources: Sources | None
    preprocessing: Preprocessing
    input_spec: InputSpec
    has_16_bits: bool
    notes: tuple[str, ...]


def _require_white(white_level: int | None, peak: int) -> None:
    if white_level is not None and not (least := max(peak, 1)) <= white_level <= WHITE_16_BIT:
        raise FlawbenchError(f"the white level must be from {least} to {WHITE_16_BIT}")


def scan(
    method: Method,
    config: Config,
    good: Images,
    defective: Images | None,
    masks: Images | None,
    *,
    ignore: Images | None,
    group_by_folder: bool,
    white_level: int | None,
    needed: int,
    seed: int,
) -> Scan:
    """The arguments are those of `fit`. `needed` good images are read at least, if there are."""
    good_sources, ignored = gather(good, "good image"), inputs.ignored_area(ignore)
    defective_sources = None if defective is None else gather(defective, "defective image")
    images, unread = screening.read_good(good_sources, ignored, seed=seed, needed=needed)
    examples = inputs.read_defective(defective_sources, masks, ignored, learns=method.supervised)
    require_one_label(images, examples.images)
    inputs.require_ignored_fits(ignored, images)

    # The majority sets the scale and the white level, and a stray is then measured against it.
    taught = examples.images if method.supervised else ()
    typical = [*screening.typical(images), *taught]
    _require_white(white_level, peak := usual_peak(typical))
    preprocessing = preprocessing_for(method, config, typical, ignored, int(white_level or 0))
    majority = InputSpec.for_training(typical, preprocessing)
    images, refused = screening.admitted(
        images, good_sources, majority, preprocessing, config.patch_size
    )
    if defective_sources and taught:
        examples = examples.only(
            screening.large_enough(taught, defective_sources, preprocessing, config.patch_size)
        )
        taught = examples.images

    used = [*images, *taught]
    named = inputs.groups_by_folder(good_sources, defective_sources) if group_by_folder else {}
    return Scan(
        TrainingFiles(good_sources.root, tuple(images), examples.masked, groups_of(used, named)),
        good_sources,
        examples.images,
        defective_sources,
        preprocessing,
        InputSpec.for_training(used, preprocessing, stretches=method.stretches),
        has_16_bits=peak > 0,
        notes=(*unread, *refused, *examples.notes),
    )
