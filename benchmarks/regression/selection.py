"""Which cases the regression has, and on which images."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.regression import fixed, memoriser, retrained
from benchmarks.regression.case import Case
from data_pipelines import catalogue
from data_pipelines.demo import catalogue as demo
from data_pipelines.errors import FlawbenchError
from data_pipelines.layouts import needed_layout
from data_pipelines.micro_surface import MICRO_SURFACE
from data_pipelines.mvtec import MVTEC
from inspection.registry import METHODS

# Real images get these methods too, beside the pretrained ones.
_ON_REAL_IMAGES = ("sae_dec", "repair", "tsdnet_fused")
# Without these, the first other category of the same kind stands in.
_REAL = {False: "grid", True: "Class8"}
_DEMO = {False: "demo_mesh", True: "demo_labelled"}
# Colour takes other code, so this method is trained on it.
_IN_COLOUR = {"ae_l2": "demo_weave", "tsdnet": "demo_parts"}


def on_demo_sets(methods: Sequence[str], folder: Path) -> Iterator[Case]:
    load = functools.cache(functools.partial(demo.load, folder))
    yield from (x for x in fixed.cases(load) if x.method in methods)
    yield from memoriser.cases(load(_DEMO[False]))
    for name in (name for name in methods if not METHODS[name].weights):
        category = load(_IN_COLOUR.get(name, _DEMO[METHODS[name].supervised]))
        yield from retrained.cases([name], category, synthetic=True)


def on_real_images(methods: Sequence[str], data_dir: Path, folder: Path) -> Iterator[Case]:
    found = catalogue.discover(data_dir, folder).items()
    if not (sources := {name: x for name, x in found if x.data_set is not MICRO_SURFACE}):
        raise FlawbenchError(
            f"{data_dir} holds no data set with good images; {needed_layout(MVTEC.folder)}"
        )
    guarded = [name for name in methods if METHODS[name].weights or name in _ON_REAL_IMAGES]
    if not guarded:
        raise FlawbenchError("none of those --methods is guarded on real images; drop --data_dir")
    for labelled, usual in _REAL.items():
        own = [name for name in guarded if METHODS[name].supervised == labelled]
        # A good-only method can do without the defects of a labelled set.
        names = [name for name, x in sources.items() if x.data_set.labelled or not labelled]
        if own and not names:
            print(f"{data_dir} holds no labelled set, so {own[0]} runs on the demo set only.")
        elif own:
            category = sources[usual if usual in names else names[0]].load()
            yield from retrained.cases(own, category, synthetic=False)
