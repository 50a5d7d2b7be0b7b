"""Making each job's run once, and saying how long the rest will take."""

import contextlib
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import jax

from benchmarks.run import cache
from benchmarks.run.evaluation import Run
from benchmarks.run.jobs import Job
from flawbench_core.errors import FlawbenchError
from inspection import detector
from inspection.runtime import distributed
from inspection.runtime.process import one_line
from inspection.training.forecast import Forecast, Forecaster
from inspection.training.weights import NoWeightsError

# Each job's run, or the reason why it failed.
Outcomes = dict[Job, Run | str]


class _WithoutWeights(str):
    """The outcome of a job whose weights could not be had."""


def has_failed(job: Job, outcome: Run | str) -> bool:
    """An optional job without its weights is only not run, like one without its data."""
    return isinstance(outcome, str) and not (job.optional and isinstance(outcome, _WithoutWeights))


def in_words(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"about {hours} h {minutes} min"
    return f"about {minutes} min" if minutes else "under a minute"


class Schedule:
    """The runs of all the tables asked for. Jobs that give the same run share it."""

    def __init__(self, jobs: Sequence[Job], cache_dir: Path) -> None:
        self._cache_dir = cache_dir
        self._identities = {job: cache.identity(job) for job in jobs}
        distinct: dict[str, Job] = {}
        for job, identity in self._identities.items():
            distinct.setdefault(identity, job)
        distributed.require_same(list(distinct))
        saved = {key: cache.load(key, cache_dir) for key in distinct if distributed.is_leader()}
        self._made: dict[str, Run | str] = {key: run for key, run in saved.items() if run}
        self.total = len(distinct)
        cached = distributed.from_leader(lambda: list(self._made))
        self._missing = {key: job for key, job in distinct.items() if key not in cached}
        self._waiting: dict[str, Forecast] = {}
        self._expected = self._taken = 0.0
        self._without_weights: dict[object, NoWeightsError] = {}

    def _forecast(self, forecaster: Forecaster, job: Job) -> Forecast:
        images = len(job.prepared.split.calibration) + len(job.category.test)
        # The run will meet the same fault, and report it.
        with contextlib.suppress(Exception):
            self._fetch_weights(job)
            return forecaster(job.method, job.config, job.prepared.training, images)
        return Forecast(0.0, 0.0)

    def _fetch_weights(self, job: Job) -> None:
        """Tries each download once, however many runs need it."""
        if failure := self._without_weights.get(job.method.weights):
            raise failure
        try:
            job.prepared.training.weights()
        except NoWeightsError as error:
            self._without_weights[job.method.weights] = error
            raise

    def _fetch_weights_everywhere(self, job: Job) -> None:
        """Where one process lacks them, no process may start the run."""

        def failure() -> str:
            try:
                self._fetch_weights(job)
            except NoWeightsError as error:
                return str(error)
            return ""

        if reason := max(distributed.from_each(failure)):
            raise NoWeightsError(reason)

    def announce(self) -> None:
        """Says what is cached and how long the rest will take. Call it before `outcomes`."""
        print(f"{len(self._made)} of {self.total} runs are cached.", flush=True)
        if self._missing:
            print("Compiling, and timing a few steps...", flush=True)
            forecaster = Forecaster(detector.checkpoint_folder(self._cache_dir))
            self._waiting = {
                key: self._forecast(forecaster, job) for key, job in self._missing.items()
            }
            print(f"The rest will take {self._time_left()}, and resumes if it is interrupted.")

    @property
    def failures(self) -> int:
        made = ((job, key) for job, key in self._identities.items() if key in self._made)
        return len({key for job, key in made if has_failed(job, self._made[key])})

    def _time_left(self) -> str:
        """The forecast, corrected by how the runs so far compare with theirs."""
        left = sum(forecast.seconds for forecast in self._waiting.values())
        # One short run says little, so the forecast itself counts as a tenth of what is left.
        prior = max(left / 10, 1.0)
        return in_words(left * (self._taken + prior) / (self._expected + prior))

    def _make(self, job: Job, identity: str) -> Run | str:
        print(
            f"Run {len(self._made) + 1} of {self.total}: {job.label} ({self._time_left()} left)",
            flush=True,
        )
        forecast, start = self._waiting.pop(identity, Forecast(0.0, 0.0)), time.monotonic()
        try:
            self._fetch_weights_everywhere(job)
            run = cache.make(
                job, identity, self._cache_dir, compiled_seconds=forecast.compile_seconds
            )
        except OSError:
            raise  # A full disk would fail every later run too.
        except NoWeightsError as error:
            print(f"{job.label} can't run: {one_line(error)}", file=sys.stderr)
            return _WithoutWeights(f"{job.label}: {one_line(error)}")
        except Exception as error:  # One failure must not cost a sweep its other cells.
            if jax.process_count() > 1 and not isinstance(error, distributed.SharedError):
                raise  # The other processes may not have met it, and would go on waiting.
            kind = "" if isinstance(error, FlawbenchError) else f"{type(error).__name__}: "
            print(f"{job.label} failed: {kind}{one_line(error)}", file=sys.stderr)
            return f"{job.label}: {kind}{one_line(error)}"
        self._expected += forecast.seconds
        self._taken += time.monotonic() - start
        return run

    def assist(self) -> None:
        """Takes this process's share of each run that the leader makes."""
        for identity, job in self._missing.items():
            self._make(job, identity)

    def outcomes(self, jobs: Sequence[Job]) -> Outcomes:
        """Makes those of the jobs' runs that are still missing."""
        for job in jobs:
            if (identity := self._identities[job]) not in self._made:
                self._made[identity] = self._make(job, identity)
        return {job: self._made[self._identities[job]] for job in jobs}
