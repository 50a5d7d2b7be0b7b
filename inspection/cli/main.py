"""What each subcommand does, and what it prints."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from data_pipelines.io.safety import require_apart
from data_pipelines.io.sources import Sources, find, skipped_note, user_path
from flawbench_core.errors import FlawbenchError
from inspection.api import saving
from inspection.api.evaluation import Evaluation, warnings_on
from inspection.api.fitting import steps
from inspection.api.model import Model, load
from inspection.api.results import inspect_each
from inspection.cli import flags
from inspection.cli.arguments import optional_path
from inspection.cli.flags import Request
from inspection.registry import DEFAULT_METHOD
from inspection.report import folder
from inspection.runtime import distributed
from inspection.runtime.process import run_command
from inspection.settings import split_assignment

_ERRORS_PRINTED = 10


def _path(request: Request, flag: str) -> Path:
    return user_path(str(request.flags[flag].value))


def _model(request: Request) -> Model:
    return load(_path(request, "model"), method=request.flags.method)


def _images(request: Request, flag: str) -> Sources:
    """One path that gives no image does not stop the others."""
    return find(request.flags[flag].value or (), f"{flag} image", forgiving=True)


def _fit(request: Request) -> None:
    given, target = request.flags, _path(request, "model")
    distributed.join(given.coordinator, given.processes, given.process_id)
    distributed.from_leader(lambda: saving.require_room(target, overwrite=given.overwrite))
    for named in map(optional_path, [*given.good, *(given.defective or ()), given.masks]):
        if named and named.is_dir():
            require_apart(target, named, "--model")
    model = steps.fit(
        _images(request, "good"),
        _images(request, "defective") if given.defective else None,
        given.masks,
        method=given.method or DEFAULT_METHOD,
        false_alarm_rate=given.false_alarm_rate,
        ignore=given.ignore,
        group_by_folder=bool(given.group_by_folder),
        budget=given.budget,
        seed=given.seed or 0,
        settings=dict(map(split_assignment, given.set or ())),
        white_level=given.white_level,
        announce=lambda text: print(text, flush=True),
        keep=lambda model: distributed.from_leader(
            lambda: model.save(target, overwrite=given.overwrite)
        ),
    )
    print(f"{model.summary}\nSaved the model in {target}")


def _conclude(draft: folder.Draft, sources: Sources, output: Path) -> None:
    for note in skipped_note(sources):
        print(f"{note} {folder.SKIPPED} names them all.")
    print(f"Wrote {output / folder.REPORT}, {folder.PREDICTIONS} and what goes with them")
    for error in draft.errors[:_ERRORS_PRINTED]:
        print(error, file=sys.stderr)
    if draft.errors:
        raise FlawbenchError(
            f"{len(draft.errors)} of {draft.verdicts.total()} images could not be judged; "
            f"{folder.PREDICTIONS} gives each reason"
        )


def _predict(request: Request) -> None:
    sources, output = (
        find(request.paths, judges_named=True, forgiving=True),
        _path(request, "output_dir"),
    )
    folder.require_safe(output, [sources], _path(request, "model"))
    model = _model(request)
    with folder.drafting(output, model, sources) as draft:
        for inspection in inspect_each(model, sources.images, sources.errors):
            draft.add(inspection)
        draft.publish()
    print(f"{draft.verdicts['defective']} defective, {draft.verdicts['good']} good.")
    _conclude(draft, sources, output)


def _evaluate(request: Request) -> None:
    given, output = request.flags, _path(request, "output_dir")
    model = _model(request)
    good, defective = _images(request, "good"), _images(request, "defective")
    with Evaluation(model, good, defective, given.masks) as evaluation:
        folder.require_safe(output, evaluation.inputs, _path(request, "model"))
        with folder.drafting(output, model, evaluation.sources) as draft:
            for index, (inspection, truth) in enumerate(evaluation.inspect()):
                if draft.add(inspection, evaluation.is_defective(index), truth).error:
                    evaluation.drop(index)
            draft.publish(found := evaluation.metrics())
    print(
        f"Found {found['tp']} of {found['tp'] + found['fn']} defective images, and flagged "
        f"{found['fp']} of {found['fp'] + found['tn']} good ones."
    )
    names = (name for name in ("image_auroc", "pixel_auroc", "aupro") if name in found)
    print(", ".join(f"{name} {found[name]:.3f}" for name in names))
    for note in warnings_on(found):
        print(note)
    _conclude(draft, evaluation.sources, output)


def _calibrate(request: Request) -> None:
    given, target = request.flags, _path(request, "model")
    earlier = _model(request)
    saving.require_room(target, overwrite=True)
    good = _images(request, "good") if given.good else None
    model = earlier.calibrate(good, false_alarm_rate=given.false_alarm_rate)
    model.save(target, overwrite=True)
    print(f"{model.summary}\nUpdated {target}, whose threshold was {earlier.threshold:.4g}")


def _export(request: Request) -> None:
    given, output = request.flags, _path(request, "output")
    if not (size := re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", given.size)):
        raise FlawbenchError(f"--size takes HEIGHTxWIDTH, such as 480x640, not '{given.size}'")
    model, height, width = _model(request), int(size[1]), int(size[2])
    model.export((height, width), output, overwrite=given.overwrite)
    shape = (height, width, model.detector.preprocessing.channels)
    print(
        f"Wrote {output}, for images {height} high and {width} wide. "
        f"It takes one {model.input_spec.dtype} array of shape {shape}."
    )


_COMMANDS = {
    "fit": _fit,
    "predict": _predict,
    "evaluate": _evaluate,
    "calibrate": _calibrate,
    "export": _export,
}


def _run(arguments: Sequence[str]) -> None:
    request = flags.parse(arguments)
    if isinstance(request, str):
        print(request)
    else:
        _COMMANDS[request.command](request)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns the exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    return run_command(lambda: _run(words), resumes=words[:1] == ["fit"])
