"""The linear transform between ordered clouds and channel symbols in the token design."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES

_MIN_EIGENVALUE = 1e-6
"""Keeps every standard deviation positive, since the encoder divides by it."""


class ShapeBasis(nn.Module):
    """The Karhunen-Loeve transform (principal components) of clouds whose points are in k-d order.

    It replaces the paper's separate branch for each rate (CMBC): the branch of rate r is the r strongest components.
    Because the branches are nested, every training object trains all rates.

    Attributes:
        components: Orthonormal rows, the strongest first, shape (1024, 3072).
        deviations: RMS value of each component's coefficient over the training set, shape (1024,).
    """

    def __init__(self) -> None:
        super().__init__()
        self.components = nn.Buffer(torch.zeros(POINT_CODEC_RATES[-1], 3 * OBJECT_POINT_COUNT))
        self.deviations = nn.Buffer(torch.ones(POINT_CODEC_RATES[-1]))

    def fit(self, second_moment: Tensor) -> None:
        """Set the basis to the leading eigenvectors of `second_moment`.

        The mean shape is not subtracted. The code is therefore linear, and a frame's power normalization changes only
        the object's size, which the pose restores.

        Args:
            second_moment: Mean outer product of the flattened ordered clouds, shape (3072, 3072).
        """
        eigenvalues, eigenvectors = torch.linalg.eigh(second_moment)
        self.deviations.copy_(eigenvalues.flip(0)[: POINT_CODEC_RATES[-1]].clamp(min=_MIN_EIGENVALUE).sqrt())
        self.components.copy_(eigenvectors.flip(1).T[: POINT_CODEC_RATES[-1]])
        # The first component is the mean shape. Its sign is chosen so that the last point lies toward +x, +y and +z,
        # as in any ordered cloud.
        self.components[0] *= self.components[0, -3:].sum().sign()

    def compute_coefficients(self, clouds: Tensor, rate: Tensor) -> Tensor:
        """Project flattened ordered clouds on the basis.

        Args:
            clouds: Shape (batch, 3072).
            rate: Number of coefficients that each cloud needs, shape (batch,).

        Returns:
            Shape (batch, 1024). Coefficients beyond the largest rate are left zero, because reading the basis from
            memory dominates the run time.
        """
        active_components = self.components[: int(rate.max())]
        return functional.pad(clouds @ active_components.T, (0, POINT_CODEC_RATES[-1] - len(active_components)))

    def reconstruct_clouds(self, coefficients: Tensor, rate: Tensor) -> Tensor:
        """Invert `compute_coefficients`: map `coefficients` (batch, 1024) to flattened clouds (batch, 3072)."""
        active_components = self.components[: int(rate.max())]
        return coefficients[:, : len(active_components)] @ active_components
