"""The trainable PyTorch form of the network that predicts an octree's occupancy bits."""

import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray
from gensec_models.compression.octree import CHILD_COUNT, CONTEXT_SIZE, OctreeWeights

_PREFIX_COUNT = 2**CHILD_COUNT
_PREFIX_EMBEDDING_STD = 0.3
"""The standard deviation of the initial prefix embeddings."""


def _convert_to_array(weight: Tensor) -> FloatArray:
    """Return `weight` as a contiguous float32 array."""
    array: FloatArray = weight.detach().cpu().float().contiguous().numpy()
    return array


class OctreeEntropyModel(nn.Module):
    """Predicts each occupancy bit of an octree node from the node's context and its preceding occupancy bits.

    The coder in `octree` does not call this module. It evaluates the arrays from `export_weights` deterministically.

    Args:
        width: The number of hidden units.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        # The attribute names are keys in weights files. OctreeWeights describes the layers.
        self.contexts = nn.Linear(CONTEXT_SIZE, 2 * width, bias=False)
        self.narrow = nn.Linear(2 * width, width, bias=False)
        self.prefixes = nn.Embedding(_PREFIX_COUNT, width)
        self.hidden = nn.Linear(width, width, bias=False)
        self.out = nn.Parameter(torch.zeros(CHILD_COUNT, width))
        nn.init.normal_(self.prefixes.weight, std=_PREFIX_EMBEDDING_STD)

    def forward(self, contexts: Tensor, children: Tensor) -> Tensor:
        """Compute the logit of each occupancy bit, given the true values of the bits before it.

        Args:
            contexts: From `compute_octree_contexts`, shape (node_count, CONTEXT_SIZE).
            children: The true occupancy bits, shape (node_count, 8).

        Returns:
            Shape (node_count, 8).
        """
        child_indices = torch.arange(CHILD_COUNT, device=children.device)
        occupancy_bytes = (children.long() << (CHILD_COUNT - 1 - child_indices)).sum(1, keepdim=True)
        # The prefix of child i is a leading 1, followed by the occupancy bits of children 0 to i - 1.
        prefixes = (_PREFIX_COUNT + occupancy_bytes) >> (CHILD_COUNT - child_indices)
        node_features = self.narrow(self.contexts(contexts).relu())
        child_features = (node_features[:, None] + self.prefixes(prefixes)).relu()
        hidden_features: Tensor = self.hidden(child_features).relu()
        return (hidden_features * self.out).sum(2)

    def export_weights(self) -> OctreeWeights:
        """Return the weights in the form that the octree coder takes."""
        return OctreeWeights(
            context_layer=_convert_to_array(self.contexts.weight.T),
            node_layer=_convert_to_array(self.narrow.weight.T),
            prefix_embeddings=_convert_to_array(self.prefixes.weight),
            hidden_layer=_convert_to_array(self.hidden.weight.T),
            output_layer=_convert_to_array(self.out),
        )
