"""A cloud's surface as a nearest-neighbor graph, for normals, smoothing and geodesic distances."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from gensec_models.base.arrays import FloatArray, IntArray

_NEIGHBOR_COUNT = 20
"""Number of other points to which each point is connected."""
_SPACING_NEIGHBOR_RANK = 6
"""The distance to this neighbor slightly exceeds the distance to the first ring of points around a point."""
_NORMAL_POINT_COUNT = 12
"""Number of nearest points, including the point itself, to which a tangent plane is fitted."""
_MIN_EDGE_LENGTH = 1e-12
"""Added to every edge, so that coincident points are not joined by a zero in the sparse matrix."""


class SurfaceGraph:
    """The graph that connects each point of a cloud to its 20 nearest neighbors.

    Attributes:
        points: Shape (point_count, 3).
        spacing: The typical distance between adjacent points: the median distance to the sixth nearest neighbor.
    """

    def __init__(self, points: FloatArray) -> None:
        self.points = points
        self._neighbor_distances, self._neighbor_indices = cKDTree(points).query(points, _NEIGHBOR_COUNT + 1)
        self.spacing = float(np.median(self._neighbor_distances[:, _SPACING_NEIGHBOR_RANK]))

    def _make_adjacency_matrix(self, edge_values: FloatArray) -> sparse.csr_matrix:
        """Arrange one value for each point and neighbor as a sparse (point_count, point_count) matrix."""
        row_starts = np.arange(len(self.points) + 1) * (_NEIGHBOR_COUNT + 1)
        return sparse.csr_matrix((edge_values.ravel(), self._neighbor_indices.ravel(), row_starts))

    def estimate_normals(self) -> FloatArray:
        """Return a unit normal of arbitrary sign for each point, shape (point_count, 3)."""
        neighbors = self.points[self._neighbor_indices[:, :_NORMAL_POINT_COUNT]]
        centered = neighbors - neighbors.mean(1, keepdims=True)
        _, eigenvectors = np.linalg.eigh(centered.swapaxes(1, 2) @ centered)
        normals: FloatArray = eigenvectors[..., 0]
        return normals

    def smooth_values(self, values: FloatArray) -> FloatArray:
        """Average `values`, shape (point_count,) or (point_count, channels), over neighbors with Gaussian weights."""
        weights = np.exp(-0.5 * (self._neighbor_distances / (self.spacing or 1)) ** 2)
        smoothed: FloatArray = self._make_adjacency_matrix(weights / weights.sum(1, keepdims=True)) @ values
        return smoothed

    def compute_geodesics(self, source_indices: IntArray) -> FloatArray:
        """Compute the lengths of the shortest paths through the graph from some points to all points.

        Points that the graph does not connect get their Euclidean distance.

        Args:
            source_indices: Indices into `points`, shape (source_count,).

        Returns:
            Shape (source_count, point_count).
        """
        edge_lengths = self._make_adjacency_matrix(self._neighbor_distances + _MIN_EDGE_LENGTH)
        path_lengths = dijkstra(edge_lengths, directed=False, indices=source_indices)
        return np.where(np.isfinite(path_lengths), path_lengths, cdist(self.points[source_indices], self.points))

    def compute_relative_geodesics(self, indices: IntArray) -> FloatArray:
        """Compute the geodesic distances among some points, independent of the object's size.

        Args:
            indices: Indices into `points`, shape (count,).

        Returns:
            Shape (count, count), in units of the longest geodesic from any of these points to any point of the cloud.
        """
        geodesics = self.compute_geodesics(indices)
        relative_geodesics: FloatArray = geodesics[:, indices] / geodesics.max()
        return relative_geodesics
