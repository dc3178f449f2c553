"""Wraps the model in autoencoder.py as a gr-gensec codec."""

import torch
from autoencoder import Decoder, Encoder

from gensec_models.codecs.deep_jscc import DeepJscc


class MyJscc(DeepJscc):
    """The example autoencoder as an image codec.

    Args:
        weights: The path of the state dictionary that autoencoder.py wrote.
    """

    def __init__(self, weights: str = "autoencoder.pt") -> None:
        model = torch.nn.ModuleDict({"encoder": Encoder(), "decoder": Decoder()})
        model.load_state_dict(torch.load(weights))
        super().__init__(model["encoder"], model["decoder"])
