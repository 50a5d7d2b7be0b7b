"""The regression's command line: which cases run, and what is printed about them."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import flags
from tabulate import tabulate

from benchmarks.footer import SIZE_ORDER
from benchmarks.regression import expectations, selection
from benchmarks.regression.case import Case, Figures
from benchmarks.regression.expectations import SEEDS, Expectation, Key
from data_pipelines import atomic
from data_pipelines.errors import FlawbenchError
from inspection.arguments import Flags, describe_flags, names_in, optional_path, parse_only_flags
from inspection.hardware import describe_device
from inspection.process import one_line, run_command
from inspection.registry import METHODS
from inspection.settings import require_known

_FLAGS: Flags = {
    "data_dir": (flags.DEFINE_string, "Also guard a reduced run on these real images."),
    "methods": (flags.DEFINE_list, f"Only these of {','.join(METHODS)}."),
    "update": (
        flags.DEFINE_boolean,
        f"Measure {len(SEEDS)} seeds of what runs, and rewrite its expectations.",
    ),
    "expectations": (flags.DEFINE_string, "Another file of them. Default: the package's own."),
}
_HEADINGS = (*Key._fields, "expected", "measured", "tolerance", "")


def _measured(case: Case, seed: int) -> Figures:
    """A case that fails has no figures, and the others still run."""
    print(f"{case.kind}: {case.method} on {case.data}, seed {seed}", flush=True)
    try:
        return case.measure(seed)
    except OSError:
        raise
    except Exception as error:  # Broken code may raise any kind.
        print(f"  failed: {type(error).__name__}: {one_line(error)}", flush=True)
        return {}


def _own(case: Case, expected: Mapping[Key, Expectation]) -> list[Key]:
    return [key for key in expected if key[:3] == case[:3]]


def _line(key: Key, expected: Expectation | None, measured: float, status: str) -> list[object]:
    value, tolerance = expected[:2] if expected else (None, None)
    return [*key, value, measured, tolerance, status]


def _check(cases: Sequence[Case], expected: Mapping[Key, Expectation], path: Path) -> None:
    if unknown := [case for case in cases if not _own(case, expected)]:
        raise FlawbenchError(
            f"{path} expects nothing of {unknown[0].method} on {unknown[0].data}; add --update"
        )
    lines = []
    for case in cases:
        found = {Key(*case[:3], name): x for name, x in _measured(case, SEEDS[0]).items()}
        for key in dict.fromkeys([*_own(case, expected), *found]):
            measured = found.get(key, math.nan)
            holds = key in expected and expected[key].holds(measured)
            lines.append(_line(key, expected.get(key), measured, "ok" if holds else "MOVED"))
    print(tabulate(lines, _HEADINGS, floatfmt=".4g"))
    if moved := sum(line[-1] != "ok" for line in lines):
        raise FlawbenchError(
            f"{moved} of {len(lines)} figures moved; if that is meant, add --update"
        )
    print(f"All {len(lines)} figures are within their tolerances.")


def _update(cases: Sequence[Case], earlier: Mapping[Key, Expectation], path: Path) -> None:
    atomic.require_writable(path.parent, "expectations'")
    measured = {}
    for case in cases:
        runs = [_measured(case, seed) for seed in SEEDS[: 1 if case.kind == "fixed" else None]]
        if not all(run and all(map(math.isfinite, run.values())) for run in runs):
            raise FlawbenchError(f"{case.method} failed on {case.data}, so {path} is unchanged")
        for name in runs[0]:
            key = Key(*case[:3], name)
            measured[key] = Expectation.of(key, [run[name] for run in runs])
    replaced = {key for case in cases for key in _own(case, earlier)}
    expectations.write(path, {k: x for k, x in earlier.items() if k not in replaced} | measured)
    lines = [
        [*key, earlier[key].expected if key in earlier else None, new.expected, new.tolerance]
        for key, new in measured.items()
        if earlier.get(key) != new
    ]
    lines += [[*key, earlier[key].expected, None, None] for key in sorted(replaced - set(measured))]
    print(tabulate(lines, (*Key._fields, "was", "expected", "tolerance"), floatfmt=".4g"))
    print(f"Wrote {path}, in which {len(lines)} figures changed.")


def _run(arguments: Sequence[str]) -> None:
    given = parse_only_flags(_FLAGS, arguments)
    if given.help:
        print(f"Fails when an accuracy figure has moved.\n\n{describe_flags(given)}")
        return
    require_known("method", methods := names_in(given.methods) or tuple(METHODS), METHODS)
    if given.methods and not given.data_dir and any(METHODS[name].weights for name in methods):
        raise FlawbenchError("the pretrained methods are guarded on real images; add --data_dir")
    path = optional_path(given.expectations) or expectations.COMMITTED
    expected = {} if given.update and not path.exists() else expectations.read(path)
    print(f"Regression on {describe_device()}, with small models and the synthetic demo sets.")
    with tempfile.TemporaryDirectory() as folder:
        data_dir = optional_path(given.data_dir)
        real = list(selection.on_real_images(methods, data_dir, Path(folder))) if data_dir else []
        if real:
            print(SIZE_ORDER)
        cases = [*selection.on_demo_sets(methods, Path(folder)), *real]
        (_update if given.update else _check)(cases, expected, path)


def main(arguments: Sequence[str]) -> int:
    return run_command(lambda: _run(arguments))
