"""The quantities that a sweep's figure can have on its horizontal axis."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gensec.phy.numerology import OCCUPIED_FRACTION
from gensec.sweeps.points import SweepPoint
from gensec.sweeps.traces import Trace


class XAxis(NamedTuple):
    """One choice of `--x`.

    Attributes:
        title_template: The axis title, in which `{element}` stands for `point`, `pixel` or `value`.
        get_value: Returns the coordinate of a point of a trace, or None if the point has none.
        is_cost: Whether the quantity is a transmission cost, in which BD-rates can be computed.
        allows_log_scale: Whether the axis is logarithmic if its values span a wide range.
    """

    title_template: str
    get_value: Callable[[SweepPoint, Trace], float | None]
    is_cost: bool = True
    allows_log_scale: bool = True

    def format_title(self, element_name: str) -> str:
        """Return the axis title for objects that consist of `element_name`s, such as pixels."""
        return self.title_template.replace("{element}", element_name)


def _get_linear_snr(point: SweepPoint) -> float:
    """Return a point's SNR as a power ratio, or NaN if it has none."""
    return np.nan if point.snr_db is None else 10 ** (point.snr_db / 10)


def _compute_airtime_ms(point: SweepPoint, trace: Trace) -> float | None:
    """Return the mean duration of a frame's waveform, or None if no frame was transmitted."""
    return 1e3 * point.airtime_samples / trace.sweep.air.sample_rate_hz or None


def _compute_bits_per_element(point: SweepPoint, _: Trace) -> float | None:
    """Return a digital codec's source bits per element, or the Shannon capacity of an analog codec's symbols."""
    if point.bits_per_element:
        return point.bits_per_element
    if point.reals_per_element is None:
        return None
    return float(point.reals_per_element * np.log2(1 + _get_linear_snr(point)) / 2)


def _compute_energy_db(point: SweepPoint, _: Trace) -> float | None:
    """Return a frame's energy over the noise density, E/N0, in dB.

    The SNR is the Es/N0 of one subcarrier, and one sample has the energy of `OCCUPIED_FRACTION` subcarrier symbols.
    """
    if not point.airtime_samples:
        return None
    return float(10 * np.log10(_get_linear_snr(point) * OCCUPIED_FRACTION * point.airtime_samples))


X_AXES = {
    "snr": XAxis("SNR (dB)", lambda point, _: point.snr_db, is_cost=False, allows_log_scale=False),
    "gain": XAxis("TX gain (dB)", lambda point, _: point.tx_gain_db, is_cost=False, allows_log_scale=False),
    "latency": XAxis("decoding time (ms)", lambda point, _: point.decode_ms, is_cost=False),
    "rate": XAxis("payload (real symbols)", lambda point, _: point.payload_reals or point.rate or None),
    "airtime": XAxis("total airtime (ms)", _compute_airtime_ms),
    "symbols": XAxis("payload (real symbols per {element})", lambda point, _: point.reals_per_element),
    "bits": XAxis("bits per {element} (analog: at capacity)", _compute_bits_per_element),
    "ratio": XAxis("bandwidth ratio ($k/n$)", lambda point, _: point.bandwidth_ratio),
    "energy": XAxis("energy per object, $E/N_0$ (dB)", _compute_energy_db, is_cost=False, allows_log_scale=False),
}
"""The axes by their names in `--x`."""
