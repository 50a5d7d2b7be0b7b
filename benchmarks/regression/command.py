"""The regression's command line: which cases run on which images, and what is printed."""

import functools
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from absl import flags
from tabulate import tabulate

from benchmarks.regression import expectations, fixed, memoriser, retrained
from benchmarks.regression.expectations import SEEDS, Case, Expectation, Figures, Key
from benchmarks.render.footer import SIZE_ORDER
from benchmarks.run import outside_data
from data_pipelines.datasets import catalogue
from data_pipelines.datasets.demo import sets as demo
from data_pipelines.datasets.loaders.micro_surface import MICRO_SURFACE
from data_pipelines.datasets.loaders.mvtec import MVTEC
from data_pipelines.io import atomic
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import (
    ANY_METHOD,
    Flags,
    describe_flags,
    methods_in,
    names_in,
    optional_path,
    parse_only_flags,
)
from inspection.registry import METHODS, find_method
from inspection.runtime.devices import describe_device
from inspection.runtime.process import one_line, run_command

# Real images get these methods too, beside the pretrained ones and those from outside.
_ON_REAL_IMAGES = ("sae_dec", "repair", "tsdnet_fused")
# Without these, the first other category of the same kind stands in.
_REAL = {False: "grid", True: "Class8"}
_DEMO = {False: "demo_mesh", True: "demo_labelled"}
# Colour takes other code, so this method is trained on it.
_IN_COLOUR = {"ae_l2": "demo_weave", "tsdnet": "demo_parts"}


def on_demo_sets(methods: Sequence[str], folder: Path) -> Iterator[Case]:
    load = functools.cache(functools.partial(demo.load, folder))
    yield from (x for x in fixed.cases(load) if x.method in methods)
    if set(methods) & set(METHODS):
        yield from memoriser.cases(load(_DEMO[False]))
    for name in (name for name in methods if not find_method(name).weights):
        category = load(_IN_COLOUR.get(name, _DEMO[find_method(name).supervised]))
        yield from retrained.cases([name], category, synthetic=True)


def on_real_images(
    methods: Sequence[str], data_sets: Sequence[str], data_dir: Path, folder: Path
) -> Iterator[Case]:
    found = catalogue.discover(data_dir, folder, outside := outside_data.data_sets(data_sets))
    wanted = outside_data.categories(outside, found, data_dir) if data_sets else found
    if not (sources := {x: found[x] for x in wanted if found[x].data_set is not MICRO_SURFACE}):
        raise FlawbenchError(
            f"{data_dir} holds no data set with good images; {MVTEC.needed_layout()}"
        )
    guarded = [
        name
        for name in methods
        if find_method(name).weights or name in _ON_REAL_IMAGES or name not in METHODS
    ]
    if not guarded:
        raise FlawbenchError("none of those --methods is guarded on real images; drop --data_dir")
    for labelled, usual in _REAL.items():
        own = [name for name in guarded if find_method(name).supervised == labelled]
        # A good-only method can do without the defects of a labelled set.
        names = [name for name, x in sources.items() if x.data_set.labelled or not labelled]
        if own and not names:
            print(f"{data_dir} holds no labelled set, so {own[0]} runs on the demo set only.")
        elif own:
            category = sources[usual if usual in names else names[0]].load()
            yield from retrained.cases(own, category, synthetic=False)


_FLAGS: Flags = {
    "data_dir": (flags.DEFINE_string, "Also guard a reduced run on these real images."),
    "methods": (flags.DEFINE_list, f"Only these, of {ANY_METHOD}."),
    **outside_data.FLAG,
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


def run(arguments: Sequence[str]) -> None:
    given = parse_only_flags(_FLAGS, arguments)
    if given.help:
        print(f"Fails when an accuracy figure has moved.\n\n{describe_flags(given)}")
        return
    methods, data_sets = methods_in(given.methods) or tuple(METHODS), names_in(given.data_sets)
    if (data_sets or set(methods) - set(METHODS)) and not given.expectations:
        raise FlawbenchError(
            "your own methods and data sets need a file of your own; add --expectations FILE.csv, "
            "and --update to write it"
        )
    if data_sets and not given.data_dir:
        raise FlawbenchError("--data_sets needs --data_dir")
    if given.methods and not given.data_dir and any(find_method(name).weights for name in methods):
        raise FlawbenchError("the pretrained methods are guarded on real images; add --data_dir")
    path = optional_path(given.expectations) or expectations.COMMITTED
    expected = {} if given.update and not path.exists() else expectations.read(path)
    print(f"Regression on {describe_device()}, with small models and the synthetic demo sets.")
    with tempfile.TemporaryDirectory() as folder:
        data_dir = optional_path(given.data_dir)
        real = list(on_real_images(methods, data_sets, data_dir, Path(folder))) if data_dir else []
        if real:
            print(SIZE_ORDER)
        cases = [*on_demo_sets(methods, Path(folder)), *real]
        (_update if given.update else _check)(cases, expected, path)


def main(arguments: Sequence[str]) -> int:
    return run_command(lambda: run(arguments))
