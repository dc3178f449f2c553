"""Compares seeded results with those that release 0.3.0 gave. tests/released/0.3.0/README.md explains the recording."""

import json
import os
from pathlib import Path

import numpy as np

from gensec_models.clouds.files import read_scan, write_ply

GOLDEN_DIRECTORY = Path(__file__).parent / "released/0.3.0/golden"
IS_RECORDING = os.environ.get("GENSEC_GOLDEN_RECORD") == "1"
IS_EXACT = os.environ.get("GENSEC_GOLDEN_EXACT") == "1"

# Relative error allowed on the machine and with the library versions that made the recording.
EXACT_TOLERANCE = 1e-5
# Relative error allowed elsewhere: float32 rounding differs between instruction sets and BLAS libraries.
DEFAULT_TOLERANCE = 1e-3
# Marks a value that depends on a discrete decision or on a third-party encoder. Only exact mode compares it.
EXACT_MODE_ONLY = None

STORED_VALUE_COUNT = 128
STORED_DIGIT_COUNT = 7


def write_jittered_copy(path):
    """Copy a point cloud into the working directory with seeded noise on its coordinates, and return the new path.

    The stored clouds lie on grids, where many distances are equal. Rounding would decide those ties.
    """
    cloud = read_scan(path)
    points = cloud["points"]
    cloud["points"] = points + np.random.default_rng(0).normal(0, 2e-3 * np.ptp(points, axis=0).max(), points.shape)
    write_ply(Path(path.name), cloud)
    return Path(path.name)


def _round_to_stored_digits(value):
    return float(f"{value:.{STORED_DIGIT_COUNT}g}")


def _summarize(value):
    """Return the stored form of a value. An array is reduced to its shape, its RMS and evenly spaced elements."""
    if not isinstance(value, np.ndarray):
        return _round_to_stored_digits(value) if isinstance(value, float | np.floating) else value
    if np.iscomplexobj(value):
        value = np.stack([value.real, value.imag], axis=-1)
    elements = value.astype(np.float64).ravel()
    indices = np.linspace(0, len(elements) - 1, min(len(elements), STORED_VALUE_COUNT)).astype(int)
    return {
        "shape": list(value.shape),
        "rms": _round_to_stored_digits(np.sqrt(np.mean(elements**2))),
        "values": [_round_to_stored_digits(element) for element in elements[indices]],
    }


def _compute_relative_error(actual, expected):
    """Return the error's norm over the expected norm. It is infinite if shapes or non-float values differ."""
    if actual == expected:
        return 0.0
    if isinstance(expected, dict):
        if actual["shape"] != expected["shape"]:
            return np.inf
        actual_values = np.append(actual["values"], actual["rms"])
        expected_values = np.append(expected["values"], expected["rms"])
        element_error = np.linalg.norm(actual_values - expected_values) / np.linalg.norm(expected_values)
        return np.max([element_error, _compute_relative_error(actual["rms"], expected["rms"])])
    if isinstance(expected, float) and isinstance(actual, int | float) and expected != 0:
        return abs(actual - expected) / abs(expected)
    return np.inf


class GoldenResults:
    """The named values of one test case, each with its tolerance."""

    def __init__(self, area, case_name):
        self._path = GOLDEN_DIRECTORY / f"{area}.json"
        self._case_name = case_name
        self._values = {}
        self._tolerances = {}

    def add(self, name, value, tolerance=DEFAULT_TOLERANCE):
        """Add an array, number, string or None. Only arrays and floats may deviate by the relative `tolerance`."""
        self._values[name] = _summarize(value)
        self._tolerances[name] = EXACT_TOLERANCE if IS_EXACT else tolerance

    def verify(self):
        """Assert that every recorded value was added and is within its tolerance. When recording, store the values."""
        if IS_RECORDING:
            self._store()
        failures = []
        for name, expected in json.loads(self._path.read_text())[self._case_name].items():
            assert name in self._values, f"{self._case_name}: {name} was recorded, but is not among the results"
            tolerance = self._tolerances[name]
            if tolerance is EXACT_MODE_ONLY:
                continue
            error = _compute_relative_error(self._values[name], expected)
            if not error <= tolerance:
                details = f"expected {str(expected)[:120]}, got {str(self._values[name])[:120]}"
                failures.append(f"{name}: relative error {error:.2g} exceeds {tolerance:g}; {details}")
        assert not failures, "\n".join([f"{self._case_name} differs from release 0.3.0:", *failures])

    def _store(self):
        cases = json.loads(self._path.read_text()) if self._path.exists() else {}
        cases[self._case_name] = self._values
        lines = [f'"{name}":{json.dumps(cases[name], separators=(",", ":"))}' for name in sorted(cases)]
        self._path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
