"""The dense codec's three networks, which are stored in one weights file."""

from torch import nn

from gensec_models.compression.octree_model import OctreeEntropyModel
from gensec_models.dense.geometry.jscc_model import GeometryModel
from gensec_models.dense.geometry.surface_diffusion import SurfaceDiffusion
from gensec_models.dense.recipe import WEIGHTS_DIR, DenseMetadata, DenseSizes
from gensec_models.nn.stored_model import WeightsFormat


class DenseModel(nn.Module):
    """A container for the networks. Their attribute names are keys in weights files, and stage kinds in recipes.

    Attributes:
        skeleton: The entropy model of the block occupancy octree.
        geometry: The joint source-channel (JSCC) encoder and decoder of the voxels inside the blocks.
        diffusion: The denoiser that moves decoded points onto the surface.
    """

    def __init__(self, sizes: DenseSizes) -> None:
        super().__init__()
        self.skeleton = OctreeEntropyModel(sizes.skeleton_width)
        self.geometry = GeometryModel(sizes)
        self.diffusion = SurfaceDiffusion(sizes.diffusion_width)


DENSE_WEIGHTS = WeightsFormat("a dense codec", "gensec_dense", DenseMetadata, DenseModel, WEIGHTS_DIR)
"""Loads and saves the weights files of a DenseModel."""
