"""The point codec's speed and quality: `gensec bench codec` and `gensec bench quality`."""

import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from gensec.runs.codec_config import CodecConfig
from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.sweeps.codec_sweep import wrap_clouds_as_sources
from gensec.terminal import print_info, print_table
from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES, POINT_CODEC_TRAINING_SNRS_DB
from gensec_models.clouds.metrics import compare
from gensec_models.clouds.sampling import crop_with_random_plane
from gensec_models.codecs.link_aware import EncodeContext
from gensec_models.codecs.registry import create_codec
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.codec import PointCodec
from gensec_tools.simulation import LoopbackConfig

OperatingPoint = tuple[int, float]
"""A rate in real symbols, and an SNR in dB."""

_SAMPLINGS = (
    *(Sampling("rectified", step_count) for step_count in (1, 2, 4, 8, 32)),
    Sampling("ddim", 32),
    Sampling("ddpm", 32),
)
_OPERATING_POINTS = ((32, 10), (128, 10), (256, 10), (512, 10), (1024, 10), (1024, 20), (1024, 0), (1024, -10))
_TIMED_RATE = 512
_TIMED_SNR_DB = 10
_MIN_TIMED_CALLS = 3
_MIN_TIMED_DURATION_S = 0.5
_LOOPBACK_REPEAT_COUNT = 25
_INPUT_NOISE_STD = 0.02
"""As a fraction of the object's radius."""


def _measure_median_time_s(function: Callable[[], object]) -> float:
    """Return the median wall time of repeated calls. Each stage returns a host array, so GPU time is included."""
    timestamps = [time.perf_counter()]
    while len(timestamps) <= _MIN_TIMED_CALLS or timestamps[-1] - timestamps[0] < _MIN_TIMED_DURATION_S:
        function()
        timestamps.append(time.perf_counter())
    return float(np.median(np.diff(timestamps)))


def _build_timed_stages(codec: PointCodec) -> dict[str, Callable[[], object]]:
    """Return a call of each stage by its label, on the bundled chair with as many points as a large file gives."""
    chair = codec.read_sources([])[1]
    points = codec.modality.preprocess_item(chair).item
    upright_points = np.resize(points, (8 * OBJECT_POINT_COUNT, 3))
    rotated_points = Rotation.from_rotvec((1, 0.5, 0.2)).apply(upright_points).astype(np.float32)
    context = EncodeContext(_TIMED_SNR_DB, _TIMED_RATE)
    feature = codec.extract(upright_points)
    symbols = codec.encode(feature, _TIMED_SNR_DB, _TIMED_RATE)
    reliability = np.full(_TIMED_RATE, 0.9)
    received_feature = codec.decode(symbols, reliability)
    stages: dict[str, Callable[[], object]] = {
        "semantic encoder": partial(codec.extract, upright_points),
        "JSCC encoder": partial(codec.encode, feature, _TIMED_SNR_DB, _TIMED_RATE),
        "all encoding, upright": lambda: codec.encode_payload(codec.extract(upright_points), context),
        "all encoding, rotated": lambda: codec.encode_payload(codec.extract(rotated_points), context),
        "JSCC decoder": partial(codec.decode, symbols, reliability),
        "diffusion, default": partial(codec.generate, received_feature),
        "diffusion, 16,384 points": partial(codec.generate, received_feature, Sampling(points=16_384)),
    }
    for sampling in _SAMPLINGS:
        stages[f"diffusion, {_format_sampling(sampling)}"] = partial(codec.generate, received_feature, sampling)
    stages["metrics with exact EMD"] = partial(compare, points, codec.generate(received_feature))
    return stages


def _format_sampling(sampling: Sampling) -> str:
    return f"{sampling.sampler} x {sampling.steps}"


def _print_loopback_throughput(model: str, device: str) -> None:
    """Print the objects per second of a whole loopback, as a flowgraph and as a loop, with and without EMD."""
    coding = CodecConfig(rate=_TIMED_RATE)
    config = LoopbackConfig(snr_db=str(_TIMED_SNR_DB), coding=coding, repeat=_LOOPBACK_REPEAT_COUNT)
    runners: dict[str, Callable[..., Any]] = {"flowgraph": config.run_flowgraph, "loop": config.run_without_flowgraph}
    for (label, run_loopback), uses_emd in product(runners.items(), (True, False)):
        codec = create_codec("default", model=model, device=device, emd=uses_emd)
        sources = codec.read_sources([])
        with tempfile.TemporaryDirectory() as run_directory:
            start_time = time.perf_counter()
            frame_count = run_loopback(codec, sources, Path(run_directory)).counts["frames"]
            frames_per_s = frame_count / (time.perf_counter() - start_time)
        emd_label = "with EMD" if uses_emd else "without EMD"
        print_info(f"As a {label}, the loopback passes {frames_per_s:.1f} clouds a second {emd_label}")


def measure_point_codec_speed(model: str) -> None:
    """Print the latency of each stage and the loopback's throughput, on the CPU and on any GPU."""
    devices = ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)
    for device in devices:
        print_info(f"Model {model} on {device}, one cloud at a time and one thread, at rate {_TIMED_RATE}")
        codec = PointCodec(model, device)
        codec.warm_up()
        rows = []
        for label, run_stage in _build_timed_stages(codec).items():
            time_s = _measure_median_time_s(run_stage)
            rows.append([label, f"{1e3 * time_s:.2f}", f"{1 / time_s:.0f}"])
        print_table(["stage", "ms", "clouds/s"], rows)
        _print_loopback_throughput(model, device)


def _format_mean_metrics(
    evaluator: CodecEvaluator, operating_points: Iterable[OperatingPoint], seed: int, metric_name: str = "cd"
) -> list[str]:
    """Return the mean of a metric in symbol-level AWGN at each operating point, formatted for a table."""
    metric = evaluator.modality.describe_metric(metric_name)
    texts = []
    for rate, snr_db in operating_points:
        mean = evaluator.compute_mean_metric(metric_name, evaluator.evaluate_awgn(rate, snr_db, seed=seed))
        texts.append(format(metric.scale * mean, metric.pattern))
    return texts


def _print_snr_gate_gain(evaluator: CodecEvaluator, seed: int) -> None:
    """Print how much the CD rises if the encoder's gates get the best fixed SNR in place of the true one."""
    fixed_snrs_db = np.arange(-15, 20.1, 2.5)
    rate = POINT_CODEC_RATES[-1]

    def compute_mean_cd(true_snr_db: float, gate_snr_db: float) -> float:
        return evaluator.compute_mean_metric("cd", evaluator.evaluate_awgn(rate, true_snr_db, 1, seed, gate_snr_db))

    ratios_by_true_snr = []
    for true_snr_db in (-5, 20):
        matched_cd = compute_mean_cd(true_snr_db, true_snr_db)
        ratios_by_true_snr.append([compute_mean_cd(true_snr_db, snr_db) / matched_cd for snr_db in fixed_snrs_db])
    mean_ratios = np.mean(ratios_by_true_snr, axis=0)
    best_index = mean_ratios.argmin()
    print_info(
        f"At rate {rate}, averaged over -5 and 20 dB, the best fixed SNR for the gates "
        f"({fixed_snrs_db[best_index]:g} dB) has {mean_ratios[best_index]:.3f} times the CD of the true SNR."
    )


def crop_to_halves(clouds: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Cut each cloud of a stack with a random plane, keeping half of its points but at least 1,024."""
    return np.array([crop_with_random_plane(cloud, max(len(cloud) // 2, OBJECT_POINT_COUNT), rng) for cloud in clouds])


def measure_point_codec_quality(model: str, device: str, clouds: FloatArray, seed: int) -> None:
    """Print the CD over rate and SNR, for degraded inputs, for each sampler, and with the SNR gates fixed.

    Args:
        model: The point codec's weights, by name or path.
        device: `auto`, `cpu` or `cuda`.
        clouds: The objects, shape (object_count, point_count, 3).
        seed: Seeds the channel noise, the diffusion and the degradations.
    """

    def make_evaluator(objects: FloatArray = clouds, **options: Any) -> CodecEvaluator:
        codec = create_codec("default", model=model, device=device, seed=seed, **options)
        return CodecEvaluator(codec, wrap_clouds_as_sources(objects))

    default_evaluator = make_evaluator()
    print_info(f"Mean CD in thousandths over {len(clouds)} objects, symbol-level AWGN; columns are SNR in dB")
    rows = []
    for rate in POINT_CODEC_RATES:
        operating_points = product([rate], POINT_CODEC_TRAINING_SNRS_DB)
        rows.append([rate, *_format_mean_metrics(default_evaluator, operating_points, seed)])
    print_table(["rate", *(f"{snr_db:g}" for snr_db in POINT_CODEC_TRAINING_SNRS_DB)], rows)

    evaluators = {
        "as stored": default_evaluator,
        "EMD": make_evaluator(emd=True),
        "rotated": make_evaluator(clouds @ Rotation.random(len(clouds), seed).as_matrix()),
        "noisy, scored against clean": make_evaluator(noise=_INPUT_NOISE_STD),
        "half, scored against half": make_evaluator(crop_to_halves(clouds, np.random.default_rng(seed))),
        "half, scored against whole": make_evaluator(half=True),
    }
    for sampling in _SAMPLINGS:
        evaluators[_format_sampling(sampling)] = make_evaluator(sampler=sampling.sampler, steps=sampling.steps)
    rows = []
    for label, evaluator in evaluators.items():
        metric_name = "emd" if label == "EMD" else "cd"
        rows.append([label, *_format_mean_metrics(evaluator, _OPERATING_POINTS, seed, metric_name)])
    print_table(["", *(f"{rate} {snr_db:g}dB" for rate, snr_db in _OPERATING_POINTS)], rows)
    _print_snr_gate_gain(default_evaluator, seed)
