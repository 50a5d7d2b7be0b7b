"""The speed benchmark's command line, and the order of its work."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
from absl import flags

from benchmarks.render import keeping
from benchmarks.render.figures import drawing
from benchmarks.render.index import SPEED_FIGURE, write_index
from benchmarks.render.outputs import DEFAULT_FOLDER
from benchmarks.render.text import safe_name
from benchmarks.speed import functions, plot, report
from benchmarks.speed.models import Subject
from benchmarks.speed.timing import COMPILED, EAGER, Measurement, Workload, measure
from benchmarks.torch_baselines import optional
from data_pipelines.io import atomic
from data_pipelines.io.safety import PAGE_SIGNATURE, require_ours
from flawbench_core.config import BUDGETS
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import (
    ANY_METHOD,
    Flags,
    describe_flags,
    methods_in,
    optional_path,
    parse_only_flags,
)
from inspection.registry import DEFAULT_METHOD, METHODS
from inspection.runtime.devices import default_budget, describe_one_device
from inspection.runtime.process import one_line, run_command
from inspection.settings import require_known
from inspection.training.weights import NoWeightsError

_ROUNDS, _MOST_ROUNDS = 12, 1000
# One of each way to cut an image up, on images of these multiples of the usual area.
_SCALED, _MULTIPLES = ("sae", "tsdnet", "memory"), (2, 5, 10)


_FILES = {
    "speed.csv": report.CSV_SIGNATURE,
    "speed.md": PAGE_SIGNATURE,
    SPEED_FIGURE: drawing.SIGNATURE,
}
_FLAGS: Flags = {
    "methods": (
        flags.DEFINE_list,
        f"Any of {ANY_METHOD}. Default: {DEFAULT_METHOD} and all that need no weights.",
    ),
    "budget": (flags.DEFINE_string, "Default: standard on a CPU and full on a GPU."),
    "rounds": (flags.DEFINE_integer, f"The turns for each side of a workload. Default: {_ROUNDS}."),
    "compile": (flags.DEFINE_boolean, "--nocompile leaves out torch.compile, which takes minutes."),
    "output_dir": (
        flags.DEFINE_string,
        "Default: results, or results/runs/<name> for a run that changes the defaults.",
    ),
    **keeping.REPLACE_FLAG,
}


def _workloads(methods: Sequence[str], budget: str, forms: Sequence[str]) -> Iterator[Workload]:
    optional.prepare_for_timing()
    yield functions.matrix_product(forms)
    yield from functions.workloads(forms)
    for name in methods:
        optional.prepare_for_timing(name)
        try:
            model = Subject(name, budget)
        except NoWeightsError as error:
            yield Workload(f"{name}_inspect", "", {}, note=f"not run: {one_line(error)}")
            continue
        # Or a method's compile time would depend on which came before it.
        jax.clear_caches()
        yield from model.workloads(forms)
        yield from map(model.inspection, _MULTIPLES if name in _SCALED else ())


def _measure(workload: Workload, rounds: int) -> Measurement:
    measurement = measure(workload, rounds=rounds)
    times = ", ".join(f"{side} {x.ms:.3g} ms" for side, x in measurement.times.items())
    print(f"{workload.name}: {times} {measurement.workload.note}".strip(), flush=True)
    return measurement


def _require_replaceable(folder: Path) -> None:
    for name, signature in _FILES.items():
        atomic.require_writable((folder / name).parent, "output")
        require_ours(folder / name, signature)


def _claim(output_dir: str | None, changes: Sequence[str]) -> Path:
    name = safe_name("+".join(["speed", *(change.lstrip("-") for change in changes)]))
    usual = DEFAULT_FOLDER / keeping.CHANGED_RUNS / name if changes else DEFAULT_FOLDER
    _require_replaceable(folder := optional_path(output_dir) or usual)
    return folder


def run(arguments: Sequence[str]) -> None:
    given = parse_only_flags(_FLAGS, arguments)
    if given.help:
        print(f"Times JAX beside PyTorch. It needs no data.\n\n{describe_flags(given)}")
        return
    # PyTorch needs room on the same GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    usual = [name for name, x in METHODS.items() if name == DEFAULT_METHOD or not x.weights]
    methods = list(methods_in(given.methods)) or usual
    rounds, compiles = _ROUNDS if given.rounds is None else given.rounds, given.compile is not False
    require_known("budget", [budget := given.budget or default_budget()], BUDGETS)
    if not 1 <= rounds <= _MOST_ROUNDS:
        raise FlawbenchError(f"--rounds must be from 1 to {_MOST_ROUNDS}, not {rounds}")
    forms = [EAGER] if optional.version() else []
    if forms and compiles:
        forms.append(COMPILED)
    differs = {
        f"--methods={','.join(methods)}": methods != usual,
        f"--budget={budget}": budget != default_budget(),
        f"--rounds={rounds}": rounds != _ROUNDS,
        "--nocompile": not compiles,
    }
    changes = [flag for flag, is_changed in differs.items() if is_changed]
    folder = _claim(given.output_dir, changes)

    print(f"Speed on {describe_one_device()}, budget {budget}, with generated images.")
    print(f"Beside PyTorch: {' and '.join(forms)}." if forms else f"{optional.MISSING}.")
    found = [_measure(workload, rounds) for workload in _workloads(methods, budget, forms)]
    session = report.Session(found, " ".join(["python -m benchmarks.speed", *changes]), budget)
    cells = report.csv(session)
    if not given.replace:
        folder = keeping.choose_folder(
            folder / "speed.csv", cells, report.tally, _require_replaceable
        )
    contents: tuple[str | bytes, ...] = (cells, report.page(session), plot.draw(session))
    atomic.write_files({folder / name: x for name, x in zip(_FILES, contents, strict=True)})
    write_index(folder)
    print(f"Wrote {folder / 'speed.md'}, speed.csv and {SPEED_FIGURE}")


def main(arguments: Sequence[str]) -> int:
    return run_command(lambda: run(arguments))
