import numpy as np
import pytest
import torch

from gensec_models.scenes.semantic_metrics import compare_captions, generate_captions

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "red", "chair", "on", "the", "floor", "fox"]
REFERENCE_CAPTIONS = ["a red chair on the floor"]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """Save a tiny BLIP and a tiny BERT with random weights, in the subdirectories `blip` and `bert`."""
    import transformers

    torch.manual_seed(0)
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(VOCABULARY)})
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    text_config = {**sizes, "vocab_size": len(VOCABULARY), "initializer_range": 1.0}
    decoder_config = {**text_config, "bos_token_id": 2, "sep_token_id": 3, "encoder_hidden_size": 16}
    vision_config = {**sizes, "image_size": 32, "patch_size": 16, "initializer_range": 1.0}
    blip_config = transformers.BlipConfig(text_config=decoder_config, vision_config=vision_config)
    models = {
        "blip": transformers.BlipForConditionalGeneration(blip_config),
        "bert": transformers.BertModel(transformers.BertConfig(**text_config)),
    }
    directory = tmp_path_factory.mktemp("models")
    for name, model in models.items():
        model.save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)
    return directory


def test_captions_are_deterministic_and_depend_on_the_image(model_directory, rng):
    pixels = np.dstack([rng.random((20, 30, 3)), np.ones((20, 30))])
    images = [pixels, pixels, np.zeros((20, 30, 4))]
    caption, repeated_caption, other_caption = generate_captions(images, str(model_directory / "blip"), CPU)
    assert caption == repeated_caption
    assert caption != other_caption


def test_identical_captions_get_perfect_scores(model_directory):
    metrics = compare_captions(REFERENCE_CAPTIONS, REFERENCE_CAPTIONS, str(model_directory / "bert"), CPU)
    assert metrics == pytest.approx({"caption_bleu": 1, "caption_cosine": 1})


def test_one_changed_word_lowers_both_caption_scores(model_directory):
    metrics = compare_captions(REFERENCE_CAPTIONS, ["a red chair on the fox"], str(model_directory / "bert"), CPU)
    ngram_precisions = [5 / 6, 4 / 5, 3 / 4, 2 / 3]
    assert metrics["caption_bleu"] == pytest.approx(np.prod(ngram_precisions) ** 0.25)
    assert metrics["caption_cosine"] < 0.999
