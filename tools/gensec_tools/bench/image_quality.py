"""The image codec with and without its mask, and a scene's object masks: `gensec bench images` and `masks`."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.terminal import print_info, print_table
from gensec_models.base.errors import InputError
from gensec_models.imagecodec.codec import ImageCodec
from gensec_models.images.files import read_pillow_image

_FEATURE_FRACTIONS = (0.05, 0.1, 0.2, 0.4)
_MASK_THRESHOLD = 127


def measure_image_quality(image_directory: Path, model: str, snr_db: float, max_image_count: int) -> None:
    """Print PSNR against channel uses for ASCM's student, which masks features, and its teacher, which sends all."""
    teacher = ImageCodec(model, mask=False)
    sources = teacher.read_sources([image_directory])
    sources = sources[:: ceil(len(sources) / max_image_count)]
    cases = []
    for fraction in _FEATURE_FRACTIONS:
        student = ImageCodec(model, share=fraction)
        if student.uses_mask:
            cases.append((f"student, share={fraction:g}", student, snr_db))
    cases.append(("all features", teacher, snr_db))
    cases.append(("all features, at a fifth of the power", teacher, snr_db - 10 * np.log10(5)))

    pixel_counts = np.array([teacher.modality.get_item_size(source.item).element_count for source in sources])
    rows = []
    for label, codec, case_snr_db in cases:
        evaluator = CodecEvaluator(codec, sources)
        entries = evaluator.evaluate_awgn(None, case_snr_db)
        complex_symbol_counts = np.array([entry.record.rate or 0 for entry in entries]) / 2
        uses_per_pixel = np.mean(complex_symbol_counts / pixel_counts)
        rows.append([label, f"{uses_per_pixel:.3f}", f"{evaluator.compute_mean_metric('psnr_db', entries):.1f}"])
    print_info(f"{len(sources)} images, AWGN at {snr_db:g} dB, symbol level")
    print_table(["", "uses/pixel", "PSNR dB"], rows)


def compute_mask_ious(mask_directory: Path, truth_directory: Path, excluded_photos: Sequence[str]) -> list[float]:
    """Return the intersection over union of each extracted mask with its ground truth.

    Args:
        mask_directory: Holds `PHOTO.png` for each photo, where PHOTO includes the photo's own suffix.
        truth_directory: Holds white-on-black images that have the photos' stems.
        excluded_photos: File names of photos to skip.
    """
    truth_paths = {path.stem: path for path in truth_directory.iterdir()}
    ious = []
    for mask_path in sorted(mask_directory.glob("*.png")):
        photo_name = mask_path.stem
        truth_path = truth_paths.get(Path(photo_name).stem)
        if truth_path is None or photo_name in excluded_photos:
            continue
        truth_image = read_pillow_image(truth_path).convert("L")
        mask_image = read_pillow_image(mask_path).convert("L").resize(truth_image.size, Image.Resampling.BILINEAR)
        truth = np.asarray(truth_image) > _MASK_THRESHOLD
        mask = np.asarray(mask_image) > _MASK_THRESHOLD
        ious.append(float((mask & truth).sum() / max((mask | truth).sum(), 1)))
    if not ious:
        raise InputError(f"{truth_directory}: contains no mask that is named like one in {mask_directory}")
    return ious
