"""Path loss and shadow fading in the urban microcell (UMi) street canyon scenario of 3GPP TR 38.901."""

import numpy as np

_BASE_STATION_HEIGHT_M = 10.0
_TERMINAL_HEIGHT_M = 1.5
_ENVIRONMENT_HEIGHT_M = 1
_SPEED_OF_LIGHT_M_PER_S = 3e8
_LINE_OF_SIGHT_SHADOWING_STD_DB = 4.0
_OBSTRUCTED_SHADOWING_STD_DB = 7.82


def compute_umi_path_loss_db(distance_m: float, carrier_hz: float, has_line_of_sight: bool) -> float:
    """Return the path loss without shadowing, between a base station at a height of 10 m and a terminal at 1.5 m.

    Args:
        distance_m: The distance along the ground.
        carrier_hz: The carrier frequency.
        has_line_of_sight: Selects the standard's LOS or NLOS formula.
    """
    height_difference_m = _BASE_STATION_HEIGHT_M - _TERMINAL_HEIGHT_M
    log_distance = np.log10(np.hypot(distance_m, height_difference_m))
    log_carrier_ghz = np.log10(carrier_hz / 1e9)
    height_product = (_BASE_STATION_HEIGHT_M - _ENVIRONMENT_HEIGHT_M) * (_TERMINAL_HEIGHT_M - _ENVIRONMENT_HEIGHT_M)
    breakpoint_m = 4 * height_product * carrier_hz / _SPEED_OF_LIGHT_M_PER_S

    # The coefficients are those of the standard's formulas.
    line_of_sight_loss_db = 32.4 + 21 * log_distance + 20 * log_carrier_ghz
    if distance_m > breakpoint_m:
        line_of_sight_loss_db += 19 * log_distance - 9.5 * np.log10(breakpoint_m**2 + height_difference_m**2)
    if has_line_of_sight:
        return float(line_of_sight_loss_db)
    obstructed_loss_db = 22.4 + 35.3 * log_distance + 21.3 * log_carrier_ghz
    return float(max(line_of_sight_loss_db, obstructed_loss_db))


def draw_umi_shadowing_db(has_line_of_sight: bool, rng: np.random.Generator) -> float:
    """Draw the log-normal shadow fading, which is added to the path loss."""
    std_db = _LINE_OF_SIGHT_SHADOWING_STD_DB if has_line_of_sight else _OBSTRUCTED_SHADOWING_STD_DB
    return float(rng.normal(0, std_db))
