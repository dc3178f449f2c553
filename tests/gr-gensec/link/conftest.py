from pathlib import Path

import numpy as np
import pytest

from gensec.link.air import run_link
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.runs.ledger import Ledger
from gensec_models.base.medium import Source
from gensec_models.codecs.interface import Codec, DoesNotFit


class SignCodec(Codec):
    """Sends an array of +1 and -1 uncoded, and records the SNR of each call of `encode`."""

    name = "signs"
    rates = (32, 64, 20_000)

    def __init__(self):
        self.encoded_snrs_db = []

    def rate_for(self, item, snr_db):
        return 32

    def encode(self, item, snr_db, rate):
        self.encoded_snrs_db.append(snr_db)
        if len(item) > rate:
            raise DoesNotFit(f"needs {len(item)}")
        return np.resize(item, rate)

    def decode(self, received):
        return np.sign(received.symbols)

    def metrics(self, sent, received):
        return {"errors": np.sum(sent != received[: len(sent)])}


@pytest.fixture
def sign_codec():
    return SignCodec()


@pytest.fixture
def send_signs(sign_codec):
    """A function that sends one array of signs for each of `lengths`, and returns the report's frame records."""

    def send(lengths, simulator, **sender_options):
        sources = [Source(Path(f"{length}.npy"), np.resize([1.0, -1, -1], length)) for length in lengths]
        entries = []
        ledger = Ledger(sign_codec, entries.append)
        sender = Sender(sign_codec, **sender_options)
        for event in run_link(in_rounds(sign_codec, sources), sender, simulator, Listener(sign_codec)):
            ledger.add(event)
        return [entry.record for entry in entries]

    return send
