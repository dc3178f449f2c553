"""Loads batches that depend only on the seed and the step, so that a resumed run equals an uninterrupted one."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

DrawBatch = Callable[[np.random.Generator], Sequence[Tensor]]

# Limit on the worker processes that prefetch batches for one GPU.
_MAX_WORKER_COUNT = 14


class _SeededBatches(Dataset[Sequence[Tensor]]):
    """A dataset whose item `step` is the whole batch of that step."""

    def __init__(self, draw_batch: DrawBatch, seed: Sequence[int]) -> None:
        self._draw_batch = draw_batch
        self._seed = seed

    def __getitem__(self, step: int) -> Sequence[Tensor]:
        return self._draw_batch(np.random.default_rng([*self._seed, step]))


def count_cores_per_process() -> int:
    """Return the number of usable CPU cores, divided among this host's training processes. It is at least 1."""
    local_process_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(len(os.sched_getaffinity(0)) // local_process_count, 1)


def iterate_batches(
    draw_batch: DrawBatch, steps: range, seed: Sequence[int], device: torch.device
) -> Iterator[list[Tensor]]:
    """Yield the batch of each step, on `device`. For a GPU, worker processes prefetch the batches.

    Args:
        draw_batch: Draws one batch on the CPU from the given generator.
        steps: Indices of the steps. Each batch's generator is seeded with `seed` followed by the index.
        seed: Seed sequence of the run.
        device: Device to move the batches to.
    """
    is_gpu = device.type == "cuda"
    worker_count = min(count_cores_per_process() - 1, _MAX_WORKER_COUNT, len(steps)) if is_gpu else 0
    loader = DataLoader(
        _SeededBatches(draw_batch, seed),
        batch_size=None,
        sampler=steps,
        num_workers=worker_count,
        pin_memory=is_gpu,
        # From Python 3.14 on, the default start method would pickle the task and its data.
        multiprocessing_context="fork" if worker_count else None,
    )
    for batch in loader:
        yield [tensor.to(device, non_blocking=True) for tensor in batch]
