"""A point of a sweep: the conditions to measure, and the statistics of the frames that were sent under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gensec.runs.records import FrameRecord
from gensec.sweeps.confidence_intervals import compute_half_width
from gensec_models.base.arrays import FloatArray
from gensec_models.base.metric import Scores
from gensec_models.base.modality import ItemSize


class PointRequest(NamedTuple):
    """The conditions of one point that a sweep has to measure.

    Attributes:
        curve_index: The index in `SweepConfig.curves`.
        channel: An entry of `SweepConfig.channels`, or `RADIO_CHANNEL`.
        signal_level_db: The mean SNR in a simulation, or the TX gain over radios.
        rate: The number of real symbols in a frame, or `AUTO_RATE`.
    """

    curve_index: int
    channel: str
    signal_level_db: float
    rate: int


@dataclass(frozen=True, kw_only=True)
class SweepPoint:
    """The result of one curve at one channel, SNR and rate. The field names are the keys of the stored results.

    An element is a point, a pixel or an array entry. The costs, from `airtime_samples` to `bandwidth_ratio`, are means
    over the frames that were transmitted. Points of release 0.2.0 have None from `objects` on.

    Attributes:
        curve: The index in `SweepConfig.curves`.
        channel: An entry of `SweepConfig.channels`, or `RADIO_CHANNEL`.
        snr_db: The mean SNR. Over radios it is measured, and None if nothing was received.
        rate: The requested number of real symbols in a frame, or `AUTO_RATE`.
        options: The best of the curve's `best_of` variants.
        frames: The number of frames.
        outages: The number of frames that were lost, could not be decoded, or had erased slices.
        airtime_samples: The length of a frame's waveform, including preamble, header and pilots.
        decode_ms: The median time to decode a frame, or None over radios.
        mean: Each metric's mean over all frames, including outages.
        half_width: Half the width of each mean's 95% confidence interval. It is taken over the objects, or over the
            frames if `objects` is 1 or None.
        tx_gain_db: The TX gain over radios, or None in a simulation.
        objects: The number of distinct objects.
        payload_reals: The number of real symbols in a payload.
        reals_per_element: The real payload symbols for each element.
        bits_per_element: A digital codec's source bits for each element.
        bandwidth_ratio: The complex payload symbols for each scalar value of the source.
        by_object: For each metric, the mean of each object.
    """

    curve: int
    channel: str
    snr_db: float | None
    rate: int
    options: dict[str, Any]
    frames: int
    outages: int
    airtime_samples: float
    decode_ms: float | None
    mean: dict[str, float]
    half_width: dict[str, float]
    tx_gain_db: float | None = None
    objects: int | None = None
    payload_reals: float | None = None
    reals_per_element: float | None = None
    bits_per_element: float | None = None
    bandwidth_ratio: float | None = None
    by_object: dict[str, list[float]] | None = None


class _FrameCost(NamedTuple):
    """The resources that one transmitted frame used, and the size of its object."""

    real_symbol_count: int
    airtime_samples: int
    source_bits: int | None
    item_size: ItemSize


def _compute_mean(values: Sequence[float]) -> float | None:
    """Return the mean, or None if there are no values."""
    return float(np.mean(values)) if values else None


def _list_frame_costs(records: Sequence[FrameRecord], item_sizes: Sequence[ItemSize]) -> list[_FrameCost]:
    """Return the cost of each frame that was transmitted. A frame that the sender skipped has none."""
    return [
        _FrameCost(
            real_symbol_count=record.rate,
            airtime_samples=record.airtime_samples,
            source_bits=record.source_bits,
            item_size=item_size,
        )
        for record, item_size in zip(records, cycle(item_sizes))
        if record.rate and record.airtime_samples
    ]


def _arrange_by_object(frame_metrics: Sequence[Scores], object_count: int) -> dict[str, FloatArray]:
    """Return an array of shape (repetition_count, object_count) for each metric that every frame has."""
    arrays: dict[str, FloatArray] = {}
    for name in frame_metrics[0]:
        values = np.array([metrics.get(name) for metrics in frame_metrics], float)
        if not np.isnan(values).any():
            arrays[name] = values.reshape(-1, object_count)
    return arrays


def summarize_frames(
    request: PointRequest,
    records: Sequence[FrameRecord],
    frame_metrics: Sequence[Scores],
    item_sizes: Sequence[ItemSize],
    *,
    options: dict[str, Any],
    snr_db: float | None,
    decode_ms: float | None = None,
    tx_gain_db: float | None = None,
) -> SweepPoint:
    """Compute a point's means, confidence intervals and costs from its frames.

    Args:
        request: The conditions of the point.
        records: One record for each frame. The frames cycle through all objects a whole number of times.
        frame_metrics: The metrics of each frame. Only those that every frame has are summarized.
        item_sizes: The size of each object, in sending order.
        options: The `best_of` variant that was measured.
        snr_db: The nominal or measured SNR.
        decode_ms: The median time to decode a frame.
        tx_gain_db: The TX gain, over radios.
    """
    metric_arrays = _arrange_by_object(frame_metrics, len(item_sizes))
    # The observations of a confidence interval are the objects, or the frames if there is only one object.
    averaged_axis = 1 if len(item_sizes) == 1 else 0
    costs = _list_frame_costs(records, item_sizes)
    return SweepPoint(
        curve=request.curve_index,
        channel=request.channel,
        snr_db=snr_db,
        rate=request.rate,
        options=options,
        frames=len(records),
        outages=sum(not record.metrics or bool(record.lost_slices) for record in records),
        airtime_samples=_compute_mean([cost.airtime_samples for cost in costs]) or 0.0,
        decode_ms=decode_ms,
        mean={name: float(values.mean()) for name, values in metric_arrays.items()},
        half_width={name: compute_half_width(values.mean(averaged_axis)) for name, values in metric_arrays.items()},
        tx_gain_db=tx_gain_db,
        objects=len(item_sizes),
        payload_reals=_compute_mean([cost.real_symbol_count for cost in costs]),
        reals_per_element=_compute_mean([cost.real_symbol_count / cost.item_size.element_count for cost in costs]),
        bits_per_element=_compute_mean(
            [cost.source_bits / cost.item_size.element_count for cost in costs if cost.source_bits]
        ),
        bandwidth_ratio=_compute_mean([cost.real_symbol_count / 2 / cost.item_size.value_count for cost in costs]),
        by_object={name: values.mean(axis=0).tolist() for name, values in metric_arrays.items()},
    )
