"""The cache of runs."""

import dataclasses
import gzip
import zlib
from pathlib import Path

from flax import serialization

from benchmarks.run import evaluation
from benchmarks.run.evaluation import Run
from benchmarks.run.jobs import Job
from data_pipelines.io import atomic
from inspection.runtime import distributed
from inspection.runtime.fingerprints import fingerprint, toolchain_fingerprint


def identity(job: Job) -> str:
    """Equal for jobs that give the same run, whichever table they are for."""
    category, split = job.category, job.prepared.split
    method = dataclasses.replace(job.method, title="", budgets={})
    return fingerprint(
        toolchain_fingerprint(make, method, job.config),
        job.prepared.training.identity,
        [image.digest for image in category.train.good],
        [(image.digest, split.groups[image]) for image in split.calibration],
        [(s.image.digest, s.kind, s.mask and s.mask.digest) for s in category.test],
        job.seed,
        job.constant,
        job.minimum_area,
        job.by_default,
    )


def _path(key: str, cache_dir: Path) -> Path:
    return cache_dir / "runs" / f"{key}.msgpack.gz"


def load(key: str, cache_dir: Path) -> Run | None:
    """The run saved under a job's `identity`, unless that is absent or damaged."""
    try:
        saved = gzip.decompress(_path(key, cache_dir).read_bytes())
        return Run(**serialization.msgpack_restore(saved))
    except (FileNotFoundError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        return None


def make(job: Job, key: str, cache_dir: Path, *, compiled_seconds: float) -> Run:
    """Makes and saves a run. `compiled_seconds` were spent beforehand on its training steps."""
    run = evaluation.evaluate(job, cache_dir)
    run = dataclasses.replace(run, compile_seconds=run.compile_seconds + compiled_seconds)
    # In place, because a copy would sort the keys, and stages and rules are in order.
    saved = serialization.msgpack_serialize(dataclasses.asdict(run), in_place=True)
    if distributed.is_leader():
        # For gzip's checksum: a flipped bit must not become a score.
        atomic.write_files({_path(key, cache_dir): gzip.compress(saved, compresslevel=1)})
    return run
