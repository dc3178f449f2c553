"""Semantic similarity metrics for pairs of images: DINOv2 features, and captions compared by BLEU and BERT.

Images are premultiplied RGBA pixels of shape (height, width, 4). A model is given by its name on Hugging Face, or by a
local directory.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray
from gensec_models.images.image import composite_on_white
from gensec_models.nn.pretrained import CLIP_STATISTICS, IMAGENET_STATISTICS, load_pretrained, make_model_input

_DINO_INPUT_SIZE = 224
"""The side length in pixels of DINOv2's square input."""
_MAX_CAPTION_TOKENS = 30


def _compute_mean_pair_cosine(embeddings: Tensor) -> float:
    """Return the mean cosine similarity between the first and the second half of `embeddings` (2 N, width)."""
    reference_embeddings, reconstruction_embeddings = embeddings.chunk(2)
    return float(functional.cosine_similarity(reference_embeddings, reconstruction_embeddings).mean())


@torch.inference_mode()
def compute_dino_cosine(
    references: Sequence[FloatArray], reconstructions: Sequence[FloatArray], model_name: str, device: torch.device
) -> float:
    """Return the mean cosine similarity between the DINOv2 class tokens of corresponding images."""
    model = load_pretrained("Dinov2Model", model_name, device)
    embeddings = []
    for pixels in (*references, *reconstructions):
        image_batch = make_model_input(composite_on_white(pixels), _DINO_INPUT_SIZE, IMAGENET_STATISTICS, device)
        embeddings.append(model(image_batch).pooler_output)
    return _compute_mean_pair_cosine(torch.cat(embeddings))


@torch.inference_mode()
def generate_captions(images: Sequence[FloatArray], model_name: str, device: torch.device) -> list[str]:
    """Return one caption per image, from a BLIP model with greedy decoding."""
    model = load_pretrained("BlipForConditionalGeneration", model_name, device)
    tokenizer = load_pretrained("AutoTokenizer", model_name)
    input_size = model.config.vision_config.image_size
    caption_texts = []
    for pixels in images:
        image_batch = make_model_input(composite_on_white(pixels), input_size, CLIP_STATISTICS, device)
        token_ids = model.generate(image_batch, max_new_tokens=_MAX_CAPTION_TOKENS, do_sample=False)[0]
        caption_texts.append(tokenizer.decode(token_ids, skip_special_tokens=True))
    return caption_texts


@torch.inference_mode()
def compare_captions(
    reference_captions: list[str], reconstruction_captions: list[str], model_name: str, device: torch.device
) -> dict[str, float]:
    """Compare corresponding captions by their wording and by their embeddings in a BERT model.

    Returns:
        `caption_bleu`, the corpus BLEU score from 0 to 1; and `caption_cosine`, the mean cosine similarity between the
        captions' mean token embeddings.
    """
    # sacrebleu is an optional dependency.
    from sacrebleu import corpus_bleu

    model = load_pretrained("AutoModel", model_name, device)
    tokenizer = load_pretrained("AutoTokenizer", model_name)
    tokens = tokenizer(reference_captions + reconstruction_captions, padding=True, return_tensors="pt").to(device)
    # The sum over the unpadded tokens has the same direction as their mean.
    embeddings = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
    return {
        "caption_bleu": corpus_bleu(reconstruction_captions, [reference_captions]).score / 100,
        "caption_cosine": _compute_mean_pair_cosine(embeddings),
    }
