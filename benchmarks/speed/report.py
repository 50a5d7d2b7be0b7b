"""The speed benchmark's measurements as CSV and Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchmarks import published
from benchmarks.render import footer, grids
from benchmarks.render.index import SPEED_CAPTION, SPEED_FIGURE, SPEED_TITLE
from benchmarks.render.markdown import figure_line
from benchmarks.render.text import code, escape
from benchmarks.speed.functions import MATRIX_PRODUCT
from benchmarks.speed.timing import COMPILED, EAGER, JAX, Measurement
from benchmarks.torch_baselines import optional
from data_pipelines.io.safety import PAGE_SIGNATURE
from inspection.report.csv_text import csv_text
from inspection.runtime.devices import describe_one_device

_HEADER = (
    "workload,jax_ms,torch_ms,speedup,device,shape,budget,speedup_low,speedup_high,torch_form,"
    "torch_eager_ms,torch_compiled_ms,jax_low_ms,jax_high_ms,torch_low_ms,torch_high_ms,"
    "jax_compile_seconds,torch_compile_seconds,jax_peak_mb,torch_peak_mb,gflop,jax_share_of_peak,"
    "torch_share_of_peak,pixels,images_per_second,reference,reference_ms,reference_speedup,note"
)
_COLUMNS = _HEADER.split(",")
CSV_SIGNATURE = ",".join(_COLUMNS[:5])

Row = dict[str, Any]


class Session(NamedTuple):
    measurements: Sequence[Measurement]
    command: str
    budget: str

    @property
    def peak_gflops(self) -> float:
        found = next(x for x in self.measurements if x.workload.name == MATRIX_PRODUCT)
        fastest = min(min(times.turns_ms) for times in found.times.values())
        return (found.workload.operations or 0) / fastest / 1e6

    @property
    def rows(self) -> list[Row]:
        return [self._row(measurement) for measurement in self.measurements]

    def _row(self, found: Measurement) -> Row:
        workload, times, form = found.workload, found.times, found.torch_form
        row: Row = dict.fromkeys(_COLUMNS)
        row.update(workload=workload.name, shape=workload.shape, note=workload.note)
        row.update(device=describe_one_device(), budget=self.budget, pixels=workload.pixels)
        row["gflop"] = gflop = workload.operations and workload.operations / 1e9
        for prefix, side in (("jax", JAX), ("torch", form)):
            if own := times.get(side):
                row[f"{prefix}_ms"], row[f"{prefix}_peak_mb"] = own.ms, own.peak_megabytes
                row[f"{prefix}_low_ms"], row[f"{prefix}_high_ms"] = own.quartiles
                row[f"{prefix}_share_of_peak"] = gflop and 1000 * gflop / own.ms / self.peak_gflops
        for prefix, side in (("jax", JAX), ("torch", COMPILED)):
            row[f"{prefix}_compile_seconds"] = (
                times[side].compile_seconds if side in times else None
            )
        if form:
            row.update(torch_form=form, speedup=found.speedup(form))
            row["speedup_low"], row["speedup_high"] = found.speedup_quartiles(form)
            row |= {f"torch_{x}_ms": times[x].ms for x in (EAGER, COMPILED) if x in times}
        if other := found.reference:
            row.update(reference=other, reference_ms=times[other].ms)
            row["reference_speedup"] = found.speedup(other)
        row["images_per_second"] = workload.pixels and 1000 / times[JAX].ms
        return row


def csv(run: Session) -> str:
    return csv_text(_COLUMNS, (list(row.values()) for row in run.rows))


def tally(row: Mapping[str, str]) -> dict[str, int]:
    """Each side's time in a row of the CSV: 1 if it was measured, else 0."""
    times = ("jax_ms", "torch_eager_ms", "torch_compiled_ms", "reference_ms")
    return {f"{row.get('workload')} {name}": 1 if row.get(name) else 0 for name in times}


def of_models(rows: Sequence[Row]) -> list[Row]:
    return [x for x in rows if x["jax_ms"] and x["workload"].endswith(("_train_step", "_inspect"))]


def by_size(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """For each method that inspected images of several sizes: those rows."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row["pixels"]:
            groups.setdefault(row["workload"].partition("_inspect")[0], []).append(row)
    return {method: group for method, group in groups.items() if len(group) > 1}


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _with_spread(row: Row, name: str, unit: str = "") -> str:
    middle, low, high = (row[f"{name}{end}{unit}"] for end in ("", "_low", "_high"))
    return "" if middle is None else f"**{_number(middle)}** ({_number(low)}-{_number(high)})"


def _race(row: Row) -> list[str]:
    ours, theirs = (_with_spread(row, side, "_ms") for side in ("jax", "torch"))
    return [
        code(row["workload"]),
        row["shape"],
        ours,
        theirs,
        row["torch_form"] or "",
        _with_spread(row, "speedup"),
    ]


def _both(row: Row, name: str, style: str) -> list[str]:
    values = (row[f"{side}_{name}"] for side in ("jax", "torch"))
    return ["" if value is None else format(value, style) for value in values]


def _grid(headings: str, lines: Sequence[list[str]]) -> str:
    return grids.grid(headings.split("|"), lines)


_RACE = "workload|size|JAX, ms|PyTorch, ms|its faster form|speedup"


def _models(run: Session) -> Iterator[str]:
    rows = of_models(run.rows)
    yield "## Training steps and inspections"
    yield "A step includes drawing its batch. An inspection goes from an array to verdict and mask."
    yield _grid(_RACE, [_race(row) for row in rows])
    yield figure_line(SPEED_FIGURE, SPEED_CAPTION, is_local=False)
    yield "## Compilation, memory and use of the machine"
    yield (
        "Compilation is what the first call takes beyond a usual one. PyTorch's is that of "
        "torch.compile, which reuses what its cache on disk holds. Memory is the rise in the "
        "process's resident memory during one call, so it leaves out the weights and a GPU's own "
        "memory. The share is of the fastest matrix product measured here, "
        f"{run.peak_gflops:,.0f} GFLOP/s. It counts products and convolutions as they are defined, "
        "although ours do some with fewer multiplications."
    )
    yield _grid(
        "workload|JAX compiles, s|PyTorch, s|JAX, MB|PyTorch, MB|GFLOP|JAX's share|PyTorch's",
        [
            [
                code(row["workload"]),
                *_both(row, "compile_seconds", ".0f"),
                *_both(row, "peak_mb", ".0f"),
                _number(row["gflop"]),
                *_both(row, "share_of_peak", ".0%"),
            ]
            for row in rows
        ],
    )
    rate, device = published.speed()
    yield "## Images a second"
    lines = [
        [code(x["workload"]), x["shape"], x["device"], _number(x["images_per_second"])]
        for x in rows
        if x["pixels"]
    ]
    paper = ["the autoencoder paper, **published**", "not stated", device, f"{rate:g}"]
    yield _grid("workload|size|device|images a second", [*lines, paper])


def _functions(rows: Sequence[Row]) -> Iterator[str]:
    yield "## Functions"
    yield "scikit-image and PyWavelets run on one core. Multi-Otsu has five classes."
    lines = [
        [*_race(x), x["reference"], _number(x["reference_ms"]), _number(x["reference_speedup"])]
        for x in rows
        if x["reference"]
    ]
    yield _grid(f"{_RACE}|library|its ms|speedup over it", lines)


def _sizes(rows: Sequence[Row]) -> Iterator[str]:
    if groups := by_size(rows):
        yield "## Larger images"
        yield "Patches overlap, so a wider image has a few more of them for each of its pixels."
        lines = [
            [
                code(method),
                x["shape"],
                _with_spread(x, "jax", "_ms"),
                _number(1e6 * x["jax_ms"] / x["pixels"]),
                f"{x['jax_peak_mb']:.0f}",
            ]
            for method, group in groups.items()
            for x in group
        ]
        yield _grid("method|size|JAX, ms|ms a megapixel|MB", lines)


def _footer(run: Session) -> Iterator[str]:
    yield f"Command: {code(run.command)}"
    yield f"Budget `{run.budget}`, on {describe_one_device()}, with synthetic images."
    yield footer.SIZE_ORDER
    yield from (f"{code(x['workload'])}: {escape(x['note'])}" for x in run.rows if x["note"])
    if not optional.version():
        yield f"{escape(optional.MISSING)}."
    yield footer.versions(with_pytorch=bool(optional.version()))


def page(run: Session) -> str:
    blocks = [
        PAGE_SIGNATURE,
        f"# {SPEED_TITLE}",
        "The sides take turns within one run. Times are medians over the turns, with quartiles in "
        "brackets. A speedup is their time over ours, so above 1 JAX is the faster.",
        *_models(run),
        *_functions(run.rows),
        *_sizes(run.rows),
        "## How this was made",
        "\n".join(f"- {line}" for line in _footer(run)),
    ]
    return "\n\n".join(blocks) + "\n"
