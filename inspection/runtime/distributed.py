"""Several processes that run one command. All compute, and only the first, the leader, writes."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import serialization
from jax.experimental import multihost_utils

from flawbench_core.errors import FlawbenchError
from inspection.runtime.fingerprints import fingerprint

_SLURM = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")
_LARGEST_PORT = 65535
# A process that fails alone waits this long for the others to end, and then stops them.
_EXIT_SECONDS = 30


class SharedError(FlawbenchError):
    """Every process meets it at the same point, so they are still in step afterwards."""


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Waits for the other processes, if the flags name any. It must come before any use of JAX."""
    if coordinator is None:
        if (processes, process_id) != (None, None):
            raise FlawbenchError("--processes and --process_id need --coordinator")
        return
    address = re.fullmatch(r"\S+:([1-9]\d*)", coordinator)
    if not address or int(address[1]) > _LARGEST_PORT:
        raise FlawbenchError(f"--coordinator takes HOST:PORT, not '{coordinator}'")
    if processes is not None and process_id is not None:
        if not 0 <= process_id < processes:
            raise FlawbenchError(f"--process_id must be from 0 to one below {processes}")
    elif (processes, process_id) != (None, None) or not all(x in os.environ for x in _SLURM):
        raise FlawbenchError("--coordinator needs both --processes and --process_id, or else srun")
    # That service would catch SIGTERM, and keep a cancelled job running.
    jax.config.update("jax_enable_preemption_service", False)
    # Left to itself, JAX would listen on every interface and probe for cloud clusters.
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="slurm" if processes is None else "deactivate",
        coordinator_bind_address=coordinator,
        shutdown_timeout_seconds=_EXIT_SECONDS,
    )
    if not is_leader():
        # Errors still show, on stderr.
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    # Gloo connects at the first exchange, and waits only briefly for a process that is behind.
    wait_for_all()


def wait_for_all() -> None:
    if jax.distributed.is_initialized():
        from_each(lambda: None)


def is_leader() -> bool:
    return jax.process_index() == 0


def leader_alone() -> ocp.options.MultiprocessingOptions:
    """Keeps Orbax from waiting for the other processes."""
    return ocp.options.MultiprocessingOptions(active_processes={jax.process_index()})


def from_each(work: Callable[[], Any]) -> list[Any]:
    """What `work` gives in each process: lists and dictionaries of arrays, numbers and text.

    An error that a user can put right is raised in all of them, so that none is left waiting.
    """
    if jax.process_count() == 1:
        return [work()]
    try:
        message = {"value": work()}
    except (FlawbenchError, OSError) as error:
        message = {"error": str(error).encode(errors="backslashreplace").decode()}
    packed = np.frombuffer(serialization.msgpack_serialize(message, in_place=True), np.uint8)
    lengths = multihost_utils.process_allgather(np.array(len(packed)))
    # Each length is compiled apart, so there are few.
    padded = np.pad(packed, (0, 2 ** int(lengths.max()).bit_length() - len(packed)))
    rows = zip(multihost_utils.process_allgather(padded), lengths, strict=True)
    messages = [serialization.msgpack_restore(row[:length].tobytes()) for row, length in rows]
    if errors := [message["error"] for message in messages if "error" in message]:
        raise SharedError(errors[0])
    return [message["value"] for message in messages]


def from_leader(work: Callable[[], Any]) -> Any:
    """Only the leader does the work, and all get its result."""
    return from_each(work if is_leader() else lambda: None)[0]


def require_same(*parts: object) -> None:
    if len(set(from_each(lambda: fingerprint(*parts)))) > 1:
        raise SharedError(
            "the processes differ in their flags, images, code, library versions or kind of device"
        )
