"""The optimizers of a training phase, and their learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gensec_models.nn.schedule import Schedule

# Muon's Newton-Schulz iteration is X <- a X + (b G + c G^2) X, with G = X X^T.
_NEWTON_SCHULZ_A = 3.4445
_NEWTON_SCHULZ_B = -4.775
_NEWTON_SCHULZ_C = 2.0315
_NEWTON_SCHULZ_STEP_COUNT = 4
# Keeps the normalization of an all-zero gradient finite.
_NORM_EPSILON = 1e-12
# Weight of the past in Muon's running average of gradients.
_MUON_MOMENTUM = 0.95
# Muon trains the weights of linear layers with at least this many rows and columns.
_MIN_MUON_DIMENSION = 32
# Of the Adam that trains the remaining parameters beside Muon.
_ADAM_BETAS = (0.9, 0.98)
# With linear decay, the learning rate is constant until this fraction of the phase remains.
_LINEAR_DECAY_FRACTION = 0.6


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in (count, rows, columns) toward 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + _NORM_EPSILON)
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_NEWTON_SCHULZ_B, alpha=_NEWTON_SCHULZ_C)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_NEWTON_SCHULZ_A)
    return matrices


class Muon(torch.optim.Optimizer):
    """An optimizer for weight matrices that orthogonalizes their Nesterov momentum before each update.

    torch.optim.Muon always computes in bfloat16, which many CPUs only emulate. This one does so only under autocast.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every matrix that has a gradient, in batches of equal shape. `closure` is ignored."""
        (group,) = self.param_groups
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if matrix not in self.state:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            matrices_by_shape[matrix.shape].append(matrix)

        for (row_count, column_count), matrices in matrices_by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - _MUON_MOMENTUM)
            nesterov_momenta = torch.stack(gradients).lerp(torch.stack(momenta), _MUON_MOMENTUM)
            updates = _orthogonalize(nesterov_momenta)
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            step_size = group["lr"] * max(1, row_count / column_count) ** 0.5
            torch._foreach_sub_(matrices, updates.contiguous().unbind(), alpha=step_size)


def create_optimizers(model: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Create the optimizers for all parameters of `model`.

    Returns:
        AdamW alone, if the schedule has no `matrix_learning_rate`. Otherwise Muon for the large weight matrices, if
        there are any, followed by Adam for the other parameters.
    """
    if schedule.matrix_learning_rate is None:
        return [
            torch.optim.AdamW(
                model.parameters(), lr=schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
            )
        ]
    matrices = [
        module.weight
        for module in model.modules()
        if isinstance(module, nn.Linear) and min(module.weight.shape) >= _MIN_MUON_DIMENSION
    ]
    matrix_ids = {id(matrix) for matrix in matrices}
    other_parameters = [parameter for parameter in model.parameters() if id(parameter) not in matrix_ids]
    adam = torch.optim.Adam(other_parameters, lr=schedule.learning_rate, betas=_ADAM_BETAS, fused=True)
    if not matrices:
        return [adam]
    return [Muon(matrices, lr=schedule.matrix_learning_rate, weight_decay=schedule.weight_decay), adam]


def set_learning_rates(optimizers: list[torch.optim.Optimizer], schedule: Schedule, step: int, step_count: int) -> None:
    """Set each optimizer's learning rate for `step`, counted from 0, in a phase of `step_count` steps.

    A linear warm-up is followed by a cosine decay, or by a plateau and a linear decay over the last 60% of the phase.
    """
    progress = step / step_count
    if schedule.decay == "cosine":
        decay_factor = (1 + math.cos(math.pi * progress)) / 2
    else:
        decay_factor = (1 - progress) / _LINEAR_DECAY_FRACTION
    warmup_factor = (step + 1) / (schedule.warmup_share * step_count)
    factor = min(warmup_factor, 1, decay_factor)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * factor
