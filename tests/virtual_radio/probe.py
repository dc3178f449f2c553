"""Sends constant samples through the SoapySDR interface, without GNU Radio. Run it with `VirtualRadio.start_python`."""

import time

import numpy as np
import SoapySDR
from SoapySDR import SOAPY_SDR_CF32, SOAPY_SDR_END_BURST, SOAPY_SDR_OVERFLOW, SOAPY_SDR_RX, SOAPY_SDR_TX

SAMPLE_RATE_HZ = 2e6


def _open_stream(radio, direction):
    stream = radio.setupStream(direction, SOAPY_SDR_CF32)
    radio.activateStream(stream)
    return stream


def _run_step(radio, tx_stream, step):
    match step:
        case "end":
            radio.writeStream(tx_stream, [np.zeros(1, np.complex64)], 1, SOAPY_SDR_END_BURST)
        case float(pause_s):
            time.sleep(pause_s)
        case (sample_count, value):
            pending = np.full(sample_count, value, np.complex64)
            while len(pending):
                pending = pending[radio.writeStream(tx_stream, [pending], len(pending)).ret :]
        case _:
            raise ValueError(f"step={step!r} is neither 'end', a pause nor (sample_count, value)")


def transmit_and_record(driver, steps, output_path, linger_s=0.1):
    """Transmit, and then save everything that the same radio has received. The receiver is read only afterwards.

    Args:
        driver: "virtual" or "hackrf".
        steps: Each is (sample_count, value) to write, a float to pause for that many seconds, or "end" to end a burst.
        output_path: The .npy file for the received samples.
        linger_s: How long the recording continues after the transmitter has stopped.
    """
    radio = SoapySDR.Device(f"driver={driver}")
    radio.setGain(SOAPY_SDR_TX, 0, "VGA", 47)
    radio.setGain(SOAPY_SDR_RX, 0, "VGA", 40)
    radio.setFrequency(SOAPY_SDR_TX, 0, 1e9)
    rx_stream = _open_stream(radio, SOAPY_SDR_RX)
    tx_stream = _open_stream(radio, SOAPY_SDR_TX)
    start_s = time.monotonic()
    for step in steps:
        _run_step(radio, tx_stream, step)
    radio.deactivateStream(tx_stream)

    received = np.zeros(round(SAMPLE_RATE_HZ * (time.monotonic() - start_s + linger_s)), np.complex64)
    unfilled = received
    while len(unfilled):
        sample_count = radio.readStream(rx_stream, [unfilled], len(unfilled)).ret
        assert sample_count > 0
        unfilled = unfilled[sample_count:]
    np.save(output_path, received)


def print_overflow_positions(total_count, busy_s=0.0):
    """Print the stream positions at which a receiver reports an overflow within `total_count` samples.

    Args:
        total_count: The number of samples to read.
        busy_s: For so many real seconds before its first read, the process computes without sleeping.
    """
    radio = SoapySDR.Device("driver=virtual")
    rx_stream = _open_stream(radio, SOAPY_SDR_RX)
    deadline_s = time.perf_counter() + busy_s
    while time.perf_counter() < deadline_s:
        pass
    buffer = np.zeros(10_000, np.complex64)
    position = 0
    overflow_positions = []
    while position < total_count:
        result = radio.readStream(rx_stream, [buffer], len(buffer)).ret
        if result == SOAPY_SDR_OVERFLOW:
            overflow_positions.append(position)
        else:
            position += result
    print(overflow_positions)
