"""Pretrained models that turn a prompt into a 2D mask: SAM for points and boxes, and OWL-ViT from text to a box."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.images.image import composite_on_white
from gensec_models.images.view import View
from gensec_models.nn.pretrained import CLIP_STATISTICS, IMAGENET_STATISTICS, load_pretrained, make_model_input

_SAM_INPUT_SIZE = 1024
"""The side length in pixels of SAM's square input."""
_PADDING_MODEL_TYPES = ("sam", "sam_hq", "owlv2")
"""Models whose reference preprocessing pads an image to a square. SAM 2 and OWL-ViT stretch it instead."""


def _uses_padding(model: Any) -> bool:
    """Return whether a transformers model expects its input to be padded rather than stretched."""
    return model.config.model_type in _PADDING_MODEL_TYPES


def _get_input_extent(model: Any, view: View) -> IntArray:
    """Return the width and height, in the view's pixels, that the model's square input covers with its padding."""
    if _uses_padding(model):
        return np.full(2, max(view.camera.size))
    return np.array(view.camera.size)


class Segmenter:
    """A Segment Anything model (SAM or SAM 2), which predicts masks from point and box prompts.

    Args:
        model_name: The model's name on Hugging Face, or a local directory.
        device: The device to run on.
    """

    def __init__(self, model_name: str, device: torch.device) -> None:
        self._model = load_pretrained("AutoModelForMaskGeneration", model_name, device)
        self._device = device
        self._cached_view: View | None = None
        self._cached_embedding: Tensor | list[Tensor] = []

    def _embed_view(self, view: View) -> Tensor | list[Tensor]:
        """Return the view's image embedding. The last one is cached, since it takes nearly all of the run time."""
        if view is not self._cached_view:
            rgb = composite_on_white(view.pixels)
            image_batch = make_model_input(
                rgb, _SAM_INPUT_SIZE, IMAGENET_STATISTICS, self._device, _uses_padding(self._model)
            )
            self._cached_embedding = self._model.get_image_embeddings(image_batch)
            self._cached_view = view
        return self._cached_embedding

    def _make_prompt_tensor(self, coordinates: FloatArray, input_extent: IntArray) -> Tensor:
        """Scale (x, y) pairs from the view's pixels to the model's, and add the batch and object dimensions."""
        scaled = (coordinates.reshape(-1, 2) * _SAM_INPUT_SIZE / input_extent).reshape(coordinates.shape)
        return torch.tensor(scaled, dtype=torch.float32, device=self._device)[None, None]

    @torch.inference_mode()
    def predict_masks(
        self, view: View, points: FloatArray | None = None, box: FloatArray | None = None
    ) -> tuple[BoolArray, FloatArray]:
        """Predict three candidate masks for a prompt.

        Args:
            view: The image to segment.
            points: Pixel coordinates (x, y) on the object, shape (N, 2).
            box: The object's bounding box in pixels: left, top, right and bottom.

        Returns:
            The masks (3, height, width), and the IoU with the true mask that the model predicts for each (3,).
        """
        input_extent = _get_input_extent(self._model, view)
        prompts = {}
        if points is not None:
            prompts["input_points"] = self._make_prompt_tensor(points, input_extent)
            prompts["input_labels"] = torch.ones(1, 1, len(points), dtype=torch.int32, device=self._device)
        if box is not None:
            prompts["input_boxes"] = self._make_prompt_tensor(box, input_extent)
        output = self._model(image_embeddings=self._embed_view(view), **prompts)

        padded_width, padded_height = input_extent.tolist()
        padded_logits = functional.interpolate(output.pred_masks[0], [padded_height, padded_width], mode="bilinear")
        width, height = view.camera.size
        masks = padded_logits[0, :, :height, :width] > 0
        return masks.cpu().numpy(), output.iou_scores[0, 0].cpu().numpy()


class Detection(NamedTuple):
    """An object that matches a text prompt.

    Attributes:
        score: The detector's confidence, from 0 to 1.
        view: The view in which it was detected.
        box: Its bounding box in that view's pixels: left, top, right and bottom.
    """

    score: float
    view: View
    box: FloatArray


@torch.inference_mode()
def detect_object(text: str, views: Sequence[View], detector_name: str, device: torch.device) -> Detection:
    """Return the highest-scoring bounding box for a text prompt in any of the views.

    Args:
        text: A description of the object, such as "a red chair".
        views: The views to search. Scores are low and vary widely between views, so a single view often fails.
        detector_name: A zero-shot object detector such as OWL-ViT: its name on Hugging Face, or a local directory.
        device: The device to run on.
    """
    model = load_pretrained("AutoModelForZeroShotObjectDetection", detector_name, device)
    tokenizer = load_pretrained("AutoTokenizer", detector_name)
    input_size = model.config.vision_config.image_size
    max_token_count = model.config.text_config.max_position_embeddings
    tokens = tokenizer([text], padding="max_length", truncation=True, max_length=max_token_count, return_tensors="pt")
    tokens = tokens.to(device)

    detections = []
    for view in views:
        image_batch = make_model_input(
            composite_on_white(view.pixels), input_size, CLIP_STATISTICS, device, _uses_padding(model)
        )
        output = model(input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"], pixel_values=image_batch)
        score, box_index = output.logits[0, :, 0].sigmoid().max(0)
        relative_box = output.pred_boxes[0, box_index].view(2, 2).cpu().numpy()
        box_center, box_size = relative_box * _get_input_extent(model, view)
        corners = np.clip([box_center - box_size / 2, box_center + box_size / 2], 0, view.camera.size)
        detections.append(Detection(score=float(score), view=view, box=corners.ravel()))
    return max(detections, key=lambda detection: detection.score)
