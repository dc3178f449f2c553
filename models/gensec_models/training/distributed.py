"""Data-parallel training under torchrun. Without torchrun there is a single process, of rank 0."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed, nn

from gensec_models.base.errors import InputError
from gensec_models.nn.device import choose_device


@contextmanager
def open_training_device(request: str) -> Iterator[tuple[torch.device, str]]:
    """Select this process's device and, under torchrun, join the process group for the duration of the context.

    Under torchrun, each process uses the GPU of its local rank.

    Args:
        request: `auto`, `cpu` or `cuda`.

    Yields:
        The device, and a line for the user that explains the choice.

    Raises:
        InputError: The requested device is unavailable, or this host has more processes than GPUs.
    """
    if "WORLD_SIZE" not in os.environ:
        yield choose_device(request)
        return
    local_rank = int(os.environ["LOCAL_RANK"])
    if request != "cpu" and torch.cuda.is_available():
        gpu_count = torch.cuda.device_count()
        if local_rank >= gpu_count:
            raise InputError(
                f"torchrun started a process with LOCAL_RANK={local_rank}, but this host has {gpu_count} GPUs; "
                "lower --nproc-per-node"
            )
        # This must precede the first computation, which would otherwise allocate memory on GPU 0.
        torch.cuda.set_device(local_rank)
    device, explanation = choose_device(request)
    if device.type == "cuda":
        distributed.init_process_group("nccl")
        device = torch.device("cuda", local_rank)
    else:
        distributed.init_process_group("gloo")
    yield device, explanation
    # Not in a `finally`: after an error, this call could deadlock with processes that wait for this one.
    distributed.destroy_process_group()


def get_rank_and_process_count() -> tuple[int, int]:
    """Return this process's rank and the number of training processes."""
    if not distributed.is_initialized():
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


def wrap_ddp(module: nn.Module) -> nn.Module:
    """Wrap `module` in DistributedDataParallel if there is a process group, and otherwise return it unchanged.

    The wrapper copies rank 0's weights and buffers to all processes, and averages their gradients.
    """
    if not distributed.is_initialized():
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def broadcast_value(value: int) -> int:
    """Return rank 0's `value` on every process."""
    values = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(values, src=0)
    return values[0]
