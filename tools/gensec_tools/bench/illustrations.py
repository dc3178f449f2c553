"""The manual's figures that do not come from a sweep: received objects, and the weights of the SNR gates."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import POINT_CODEC_RATES, POINT_CODEC_TRAINING_SNRS_DB
from gensec_models.clouds.metrics import normalize_to_unit_ball
from gensec_models.clouds.rendering import render_points
from gensec_models.clouds.viewing import estimate_point_spacing
from gensec_models.nn.gates import normalize_rate, normalize_snr
from gensec_models.pointcodec.codec import PointCodec
from gensec_models.pointcodec.pooled.jscc import PooledAdaptation
from gensec_models.pointcodec.token.jscc import TokenJsccEncoder
from gensec_tools.bench.surface_quality import SURFACE_POINT_COUNT

_SHOWN_RATES_AND_SNRS_DB = ((1024, 15), (256, 10), (256, 0))
_SENT_RGB = (120, 165, 225)
_RECEIVED_RGB = (245, 160, 80)
_RENDER_SIZE = 480
_VIEW_ANGLES_RAD = (-0.96, 0.26)
_REFERENCE_SYMBOL_COUNT = 8
"""The power gate's weights are plotted relative to the mean of this many first symbols."""


def _draw_cloud(axes: Axes, points: FloatArray, rgb: tuple[int, int, int]) -> None:
    """Show a shaded rendering of points in the unit ball."""
    axes.imshow(render_points(points, np.array(rgb), estimate_point_spacing(points), _RENDER_SIZE, *_VIEW_ANGLES_RAD))
    axes.set(xticks=[], yticks=[], frame_on=False)


def draw_received_objects() -> Figure:
    """Draw the bundled objects as sent, and below them as received at three rates and SNRs."""
    codec = PointCodec(points=SURFACE_POINT_COUNT)
    sources = codec.read_sources([])
    evaluator = CodecEvaluator(codec, sources)
    row_count = 1 + len(_SHOWN_RATES_AND_SNRS_DB)
    figure = Figure(figsize=(1.35 * len(sources), 1.3 * row_count), layout="constrained")
    sent_row, *received_rows = figure.subplots(row_count, len(sources))

    for axes, source in zip(sent_row, sources, strict=True):
        assert source.original is not None
        _draw_cloud(axes, normalize_to_unit_ball(source.original, source.points), _SENT_RGB)
    sent_row[0].set_ylabel("sent", fontsize=9)
    for row, (rate, snr_db) in zip(received_rows, _SHOWN_RATES_AND_SNRS_DB, strict=True):
        for axes, source, entry in zip(row, sources, evaluator.evaluate_awgn(rate, snr_db), strict=True):
            _draw_cloud(axes, normalize_to_unit_ball(np.asarray(entry.received), source.points), _RECEIVED_RGB)
        row[0].set_ylabel(f"rate {rate}, {snr_db} dB", fontsize=9)
    figure.suptitle("Recipe default (our token design), 16,384 points, symbol-level AWGN", fontsize=9)
    return figure


def _compute_power_gate_gains(snrs_db: Tensor) -> Tensor:
    """Return the default model's amplitude gain for each symbol at the largest rate, shape (snr_count, rate)."""
    encoder = PointCodec("default", "cpu").network.jscc_encoder
    assert isinstance(encoder, TokenJsccEncoder)
    rates = torch.full_like(snrs_db, POINT_CODEC_RATES[-1])
    gains: Tensor = encoder.power_gate(torch.cat([normalize_snr(snrs_db), normalize_rate(rates)], 1))
    return gains


def _compute_pooled_gate_weights(snrs_db: Tensor) -> Tensor:
    """Return the pooled model's first SNR gate, shape (snr_count, feature_count), sorted by its change with SNR."""
    first_stage = PointCodec("pooled", "cpu").network.jscc_encoder.snr_adaptation[0]
    assert isinstance(first_stage, PooledAdaptation)
    zero_features = torch.zeros(len(snrs_db), first_stage.linear.in_features)
    weights = first_stage.compute_gate_weights(zero_features, normalize_snr(snrs_db))
    return weights[:, (weights[-1] - weights[0]).argsort()]


@torch.no_grad()
def draw_gate_weights() -> Figure:
    """Plot how the SNR gates of the token design and of the paper's design respond to the fed-back SNR."""
    snrs_db = torch.tensor(POINT_CODEC_TRAINING_SNRS_DB)
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    power_axes, pooled_axes = figure.subplots(1, 2)
    symbol_numbers = np.arange(1, POINT_CODEC_RATES[-1] + 1)
    for snr_db, gains in zip(POINT_CODEC_TRAINING_SNRS_DB, _compute_power_gate_gains(snrs_db), strict=True):
        relative_gains_db = 20 * (gains / gains[:_REFERENCE_SYMBOL_COUNT].mean()).log10()
        power_axes.semilogx(symbol_numbers, relative_gains_db, label=f"{snr_db:g} dB")
    for weights in _compute_pooled_gate_weights(snrs_db):
        pooled_axes.plot(weights, linewidth=0.8)
    power_axes.set(title="Recipe default: the power gate at rate 1024", xlabel="symbol", ylabel="weight (dB)")
    pooled_axes.set(
        title="Recipe pooled: the first SAC", xlabel="feature, sorted by its change with SNR", ylabel="weight"
    )
    figure.legend(loc="outside right center", title="fed-back SNR")
    return figure
