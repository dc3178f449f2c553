"""The base class for codecs of small point clouds that need only one stage at each end."""

from abc import abstractmethod

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.modality import Modality
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.interface import Codec, Encoded, Received


class CloudCodec(Codec):
    """A codec of normalized point clouds. Its modality, `Clouds`, handles files, pose, tiles and metrics."""

    modality: Modality = Clouds()

    @abstractmethod
    def encode_shape(self, points: FloatArray, snr_db: float, rate: int) -> Encoded:
        """Encode one cloud.

        Args:
            points: Shape (1024, 3), centered and scaled to an RMS radius of 1.
            snr_db: The SNR that the transmitter expects on the channel.
            rate: The number of real symbols to return.

        Returns:
            `rate` real symbols of mean square 1. The pose takes 2 to 16 of the header's 40 bytes, and side information
            may take the rest.
        """

    @abstractmethod
    def decode_shape(self, received: Received) -> FloatArray | None:
        """Return 1,024 or more normalized points, shape (point_count, 3), or None if the frame cannot be decoded."""

    def encode(self, item: Item, snr_db: float, rate: int) -> Encoded:
        """Call `encode_shape`. A cloud that arrives in a PDU is a flat vector, so it is reshaped first."""
        return self.encode_shape(item.reshape(-1, 3), snr_db, rate)

    def decode(self, received: Received) -> Item | None:
        """Call `decode_shape`."""
        return self.decode_shape(received)
