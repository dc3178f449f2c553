"""The step `scores`, which compares the receiver's reconstruction with the sender's object."""

from pathlib import Path

import torch

from gensec.runs import fingerprints
from gensec_models.base.arrays import FloatArray
from gensec_models.clouds.files import read_scan
from gensec_models.clouds.metrics import compare
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.clouds.sources import load_source
from gensec_models.images.files import write_png
from gensec_models.images.metrics import compute_mean_image_metrics
from gensec_models.scenes import semantic_metrics
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.rendering import render_field
from gensec_tools.scene.config import MetricModels
from gensec_tools.scene.extraction import CLOUD_NAME, FIELD_NAME
from gensec_tools.scene.reconstruction import read_posed_images
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step


def compute_surface_metrics(sent_path: Path, received_path: Path) -> StepValues:
    """Compare two point cloud files, with metrics that apply to every representation in which the object is sent.

    Returns:
        `cd`, the Chamfer distance between 1,024 points of each cloud. `d1_db` and `y_db`, the PSNR of geometry and of
        luma between the whole clouds. `y_db` is None if a cloud has no colors.
    """
    scan_metrics = compare_scans(read_scan(sent_path), read_scan(received_path))
    chamfer_distance = compare(load_source(sent_path).points, load_source(received_path).points, emd=False).cd
    return {"cd": chamfer_distance, "d1_db": scan_metrics["d1_db"], "y_db": scan_metrics.get("y_db")}


def _compute_semantic_metrics(
    references: list[FloatArray], reconstructions: list[FloatArray], models: MetricModels, device: torch.device
) -> StepValues:
    """Compare pairs of images by their DINOv2 features and by their captions, as far as `models` names the models."""
    metrics: StepValues = {}
    if models.backbone:
        metrics["dino_cosine"] = semantic_metrics.compute_dino_cosine(
            references, reconstructions, models.backbone, device
        )
    if models.captioner:
        captions = semantic_metrics.generate_captions(references + reconstructions, models.captioner, device)
        reference_captions = captions[: len(references)]
        reconstruction_captions = captions[len(references) :]
        metrics["captions"] = [reference_captions, reconstruction_captions]
        metrics |= semantic_metrics.compare_captions(
            reference_captions, reconstruction_captions, models.embedder, device
        )
    return metrics


def evaluate_reconstruction(
    output_directory: Path,
    object_step: StepResult,
    reconstruction_step: StepResult,
    models: MetricModels,
    device: torch.device,
) -> StepResult:
    """Run the step `scores`.

    It renders the receiver's field from the cameras of the held-out photos, and compares these images with the
    sender's renders and with the masked photos. It also compares the point clouds of the two ends.
    """

    def compute_metrics(step_directory: Path) -> StepValues:
        field = RadianceField.load(reconstruction_step.directory / FIELD_NAME, device)
        sender_views = read_posed_images(object_step.directory / "renders")
        sender_renders = [view.pixels for view in sender_views]
        receiver_renders = [render_field(field, view.camera) for view in sender_views]
        for view, pixels in zip(sender_views, receiver_renders, strict=True):
            write_png(step_directory / view.name, pixels, view.camera)
        photos = [view.pixels for view in read_posed_images(object_step.directory / "photos")]
        return {
            "against_renders": compute_mean_image_metrics(sender_renders, receiver_renders),
            "against_photos": compute_mean_image_metrics(photos, receiver_renders),
            "sender_against_photos": compute_mean_image_metrics(photos, sender_renders),
            **compute_surface_metrics(object_step.directory / CLOUD_NAME, reconstruction_step.directory / CLOUD_NAME),
            **_compute_semantic_metrics(sender_renders, receiver_renders, models, device),
        }

    model_names = models.model_dump()
    inputs = {
        "object": object_step.directory.name,
        "rebuilt": reconstruction_step.directory.name,
        **model_names,
        "model_files": fingerprints.hash_files(model_names.values()),
    }
    return run_step(output_directory, "scores", inputs, compute_metrics)
