"""Building a keypoint store from labeled shapes, and detecting keypoints with it."""

from pathlib import Path

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.keypoints.features import Backbone, ShapeFeatures
from gensec_models.keypoints.labels import LabeledShape
from gensec_models.keypoints.matching import Candidates, match_keypoints
from gensec_models.keypoints.store import KeypointStore, ObjectClass, Shot
from gensec_models.keypoints.surface import SurfaceGraph
from gensec_models.keypoints.views import load_photo_views, render_views

DEFAULT_VIEW_COUNT = 10
"""Number of images of an object from which its features are computed."""


def extract_shape_features(
    backbone: Backbone, points: FloatArray, view_count: int = DEFAULT_VIEW_COUNT, scene_path: Path | None = None
) -> ShapeFeatures:
    """Compute the image features of a cloud's points.

    Args:
        backbone: The image encoder.
        points: Shape (point_count, 3).
        view_count: Number of views to render, or of photos to use at most.
        scene_path: Posed photos of the cloud, which replace the rendered views.
    """
    surface = SurfaceGraph(points)
    if scene_path is None:
        return backbone.extract_features(surface, render_views(surface, view_count))
    return backbone.extract_features(surface, load_photo_views(surface, scene_path, view_count))


def build_store(
    labeled_shapes: list[LabeledShape], backbone: Backbone, view_count: int = DEFAULT_VIEW_COUNT
) -> KeypointStore:
    """Build a store with one class for each category of `labeled_shapes`, from `view_count` rendered views of each."""
    shots_by_class: dict[str, list[Shot]] = {}
    for labeled_shape in labeled_shapes:
        shape = extract_shape_features(backbone, labeled_shape.points, view_count)
        shots_by_class.setdefault(labeled_shape.category, []).append(labeled_shape.make_shot(shape))
    classes = {class_name: ObjectClass.from_shots(shots) for class_name, shots in shots_by_class.items()}
    return KeypointStore(backbone=backbone.name, classes=classes)


class Detector:
    """Classifies a cloud and detects its keypoints. It runs at the transmitter, and its images are never sent.

    Args:
        store: Path of a keypoint store.
        views: Number of views to render, or of photos to use at most.
        photos: Path of posed photos of the cloud, which replace the rendered views.
        device: `auto`, `cpu` or `cuda`.
    """

    def __init__(
        self, store: str | Path, views: int = DEFAULT_VIEW_COUNT, photos: str | Path | None = None, device: str = "auto"
    ) -> None:
        self.store = KeypointStore.load(Path(store))
        self._view_count = views
        self._scene_path = Path(photos) if photos else None
        self._backbone = Backbone(self.store.backbone, device)

    def detect(self, points: FloatArray) -> tuple[str, IntArray]:
        """Detect the keypoints of a cloud of shape (point_count, 3).

        Returns:
            The name of the store's most similar class, and for each keypoint of that class an index into `points`.
        """
        shape = extract_shape_features(self._backbone, points, self._view_count, self._scene_path)
        class_name = self.store.find_nearest_class(shape)
        return class_name, match_keypoints(shape, Candidates.from_shape(shape), self.store.classes[class_name])
