"""A small deep joint source-channel coding (DeepJSCC) model for images, with its training script.

It stands in for the code of a paper, and imports nothing from gr-gensec. my_jscc.py wraps it as a codec.

`python autoencoder.py [STEPS]` trains the model on three of scikit-image's sample photos, and writes the weights to
`autoencoder.pt`. It also writes crops of a fourth photo to `pictures/`, as test images.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from torch import Tensor, nn

HIDDEN_CHANNELS = 32
# Half of these channels are real parts and half are imaginary parts, which gives 4 symbols for each 4 x 4 pixels.
SYMBOL_CHANNELS = 8
# The decoder divides the SNR by this value, so that its gate's input is of order 1.
SNR_SCALE_DB = 10

DEFAULT_STEP_COUNT = 3000
MAX_LEARNING_RATE = 0.01
# Each training image gets an SNR that is drawn uniformly from this range.
MIN_SNR_DB = -5
MAX_SNR_DB = 20
# A batch has this many crops of each training photo.
CROPS_PER_PHOTO = 8
TRAINING_SIDE_PIXELS = 32
TEST_SIDE_PIXELS = 64
TEST_IMAGE_COUNT = 12


class Encoder(nn.Module):
    """Maps images to complex channel symbols: one symbol for every 12 color values."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, HIDDEN_CHANNELS, kernel_size=8, stride=4, padding=2),
            nn.PReLU(),
            nn.Conv2d(HIDDEN_CHANNELS, SYMBOL_CHANNELS, kernel_size=3, padding=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Encode a batch of images.

        Args:
            images: Values from 0 to 1, shape (batch, 3, height, width).

        Returns:
            Complex symbols, shape (batch, 4, height / 4, width / 4). Each image's symbols have a mean power of 1.
        """
        real, imaginary = self.layers(images - 0.5).chunk(2, dim=1)
        symbols = torch.complex(real, imaginary)
        mean_power = symbols.abs().square().mean(dim=(1, 2, 3), keepdim=True)
        return symbols / mean_power.sqrt()


class Decoder(nn.Module):
    """Maps noisy symbols back to images. A gate scales each hidden channel according to the SNR."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(SYMBOL_CHANNELS, HIDDEN_CHANNELS, kernel_size=3, padding=1)
        self.gate = nn.Linear(1, HIDDEN_CHANNELS)
        self.rest = nn.Sequential(
            nn.PReLU(),
            nn.ConvTranspose2d(HIDDEN_CHANNELS, 3, kernel_size=8, stride=4, padding=2),
            nn.Sigmoid(),
        )

    def forward(self, symbols: Tensor, snr_db: Tensor) -> Tensor:
        """Decode a batch of images.

        Args:
            symbols: The encoder's output with noise added, shape (batch, 4, height / 4, width / 4).
            snr_db: The SNR of each image's symbols, shape (batch, 1).

        Returns:
            Images with values from 0 to 1, shape (batch, 3, height, width).
        """
        features = self.first(torch.cat([symbols.real, symbols.imag], dim=1))
        channel_scales = self.gate(snr_db / SNR_SCALE_DB).sigmoid()
        images: Tensor = self.rest(features * channel_scales[..., None, None])
        return images


def draw_crops(photo: NDArray[np.uint8], count: int, side: int, rng: np.random.Generator) -> list[NDArray[np.uint8]]:
    """Return `count` random squares of `side` x `side` pixels from a photo of shape (height, width, 3)."""
    corner_limits = np.subtract(photo.shape[:2], side)
    corners = rng.integers(corner_limits, size=(count, 2))
    return [photo[top : top + side, left : left + side] for top, left in corners]


def draw_batch(photos: list[NDArray[np.uint8]], rng: np.random.Generator) -> Tensor:
    """Return random crops of each photo, with values from 0 to 1 and shape (batch, 3, height, width)."""
    crops = [draw_crops(photo, CROPS_PER_PHOTO, TRAINING_SIDE_PIXELS, rng) for photo in photos]
    return torch.tensor(np.concatenate(crops)).permute(0, 3, 1, 2) / 255


def add_noise(symbols: Tensor, snr_db: Tensor) -> Tensor:
    """Add complex white Gaussian noise to symbols of mean power 1. `snr_db` has the shape (batch, 1)."""
    noise_std = 10 ** (-snr_db / 20)
    return symbols + noise_std[..., None, None] * torch.randn_like(symbols)


def train_model(step_count: int, rng: np.random.Generator) -> nn.ModuleDict:
    """Train an `encoder` and a `decoder` to minimize the mean squared pixel error over a noisy channel."""
    model = nn.ModuleDict({"encoder": Encoder(), "decoder": Decoder()})
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, MAX_LEARNING_RATE, total_steps=step_count)
    photos = [data.astronaut(), data.coffee(), data.rocket()]
    for _ in range(step_count):
        images = draw_batch(photos, rng)
        snr_db = (MAX_SNR_DB - MIN_SNR_DB) * torch.rand(len(images), 1) + MIN_SNR_DB
        noisy_symbols = add_noise(model["encoder"](images), snr_db)
        decoded_images = model["decoder"](noisy_symbols, snr_db)
        loss = (decoded_images - images).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
    return model


def write_test_images(output_directory: Path, rng: np.random.Generator) -> None:
    """Write random crops of a photo that is not in the training data, as PNG files."""
    output_directory.mkdir(exist_ok=True)
    crops = draw_crops(data.chelsea(), TEST_IMAGE_COUNT, TEST_SIDE_PIXELS, rng)
    for index, crop in enumerate(crops):
        Image.fromarray(crop).save(output_directory / f"{index:02d}.png")


def main() -> None:
    """Train the model, and write its weights and the test images to the current directory."""
    step_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_STEP_COUNT
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = train_model(step_count, rng)
    torch.save(model.state_dict(), "autoencoder.pt")
    write_test_images(Path("pictures"), rng)


if __name__ == "__main__":
    main()
