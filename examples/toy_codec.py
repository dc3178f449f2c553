"""A minimal codec: a small autoencoder for smooth waves of 64 samples, behind the `Codec` interface.

`python toy_codec.py` trains the autoencoder, and writes its weights to `toy.safetensors` and test data to `waves/`.
docs/tutorials/own-codec.md shows how to send that data.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from gensec_models.base.arrays import Item
from gensec_models.codecs.interface import Codec, Encoded, Received

SAMPLES_PER_WAVE = 64
HARMONIC_COUNT = 12
# The number of real channel symbols for one wave.
RATE = 32
HIDDEN_WIDTH = 128

TRAINING_STEP_COUNT = 1500
TRAINING_SNR_DB = 5
BATCH_SIZE = 64
LEARNING_RATE = 3e-3
TEST_WAVE_COUNT = 20
WEIGHTS_PATH = "toy.safetensors"


def generate_waves(count: int) -> Tensor:
    """Return random sums of harmonics, shape (count, SAMPLES_PER_WAVE). Harmonic k has an RMS amplitude of 1 / k."""
    harmonic_numbers = torch.arange(1, HARMONIC_COUNT + 1)[:, None]
    sample_angles = torch.linspace(0, 2 * torch.pi, SAMPLES_PER_WAVE)
    phases = 2 * torch.pi * torch.rand(count, HARMONIC_COUNT, 1)
    amplitudes = torch.randn(count, HARMONIC_COUNT, 1) / harmonic_numbers
    harmonics = amplitudes * torch.sin(harmonic_numbers * sample_angles + phases)
    return harmonics.sum(dim=1)


class Autoencoder(nn.Module):
    """A linear encoder from a wave to RATE real symbols, and a two-layer decoder from noisy symbols to the wave."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(SAMPLES_PER_WAVE, RATE)
        self.decoder = nn.Sequential(
            nn.Linear(RATE, HIDDEN_WIDTH),
            nn.SiLU(),
            nn.Linear(HIDDEN_WIDTH, SAMPLES_PER_WAVE),
        )

    def encode_waves(self, waves: Tensor) -> Tensor:
        """Map waves, shape (..., SAMPLES_PER_WAVE), to symbols of mean square 1, shape (..., RATE)."""
        unit_vectors = nn.functional.normalize(self.encoder(waves), dim=-1)
        symbols: Tensor = unit_vectors * RATE**0.5
        return symbols


class ToyCodec(Codec):
    """Sends one wave in each frame, with the trained autoencoder.

    Args:
        weights: The path of the weights file that this script wrote.
    """

    name = "toy"
    rates = (RATE,)
    # The model is trained on y = x + n, so the receiver must divide the symbols by the channel's gain.
    equaliser = "zero-forced"

    def __init__(self, weights: str = WEIGHTS_PATH) -> None:
        self.model = Autoencoder()
        load_model(self.model, weights)

    @torch.no_grad()
    def encode(self, item: Item, snr_db: float, rate: int) -> Encoded:
        """Encode one wave. The model has one rate and does not adapt, so it ignores `snr_db` and `rate`."""
        wave = torch.tensor(item, dtype=torch.float32)
        return Encoded(self.model.encode_waves(wave).numpy())

    @torch.no_grad()
    def decode(self, received: Received) -> Item:
        """Decode one wave, shape (SAMPLES_PER_WAVE,), from its noisy symbols."""
        symbols = torch.tensor(received.symbols, dtype=torch.float32)
        wave: Tensor = self.model.decoder(symbols)
        return wave.numpy()

    def metrics(self, sent: Item, received: Item) -> dict[str, float | None]:
        """Return the mean squared error between the sent and the received wave, as `mse`."""
        return {"mse": float(np.mean((sent - received) ** 2))}


def train_autoencoder() -> Autoencoder:
    """Train a new autoencoder to minimize the mean squared error over a channel with white Gaussian noise."""
    model = Autoencoder()
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    noise_std = 10 ** (-TRAINING_SNR_DB / 20)
    for _ in range(TRAINING_STEP_COUNT):
        waves = generate_waves(BATCH_SIZE)
        symbols = model.encode_waves(waves)
        noisy_symbols = symbols + noise_std * torch.randn_like(symbols)
        loss = (model.decoder(noisy_symbols) - waves).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def write_test_waves(output_directory: Path) -> None:
    """Write random waves, each to its own `.npy` file."""
    output_directory.mkdir(exist_ok=True)
    for index, wave in enumerate(generate_waves(TEST_WAVE_COUNT)):
        np.save(output_directory / f"{index:02d}.npy", wave.numpy())


def main() -> None:
    """Train the autoencoder, and write its weights and the test waves to the current directory."""
    torch.manual_seed(0)
    save_model(train_autoencoder(), WEIGHTS_PATH)
    write_test_waves(Path("waves"))


if __name__ == "__main__":
    main()
