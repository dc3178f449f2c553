from gensec.phy.signal_code import VALID_WORDS, decode_signal_word, encode_signal_word


def test_minimum_distance_is_24():
    hamming_weights = [(encode_signal_word(word) < 0).sum() for word in range(1, 2**15)]
    assert min(hamming_weights) == 24


def test_decoder_corrects_11_errors(rng):
    for word in rng.choice(VALID_WORDS, 50).tolist():
        soft_bits = encode_signal_word(word).copy()
        soft_bits[rng.choice(64, 11, replace=False)] *= -1
        decoded_word, _ = decode_signal_word(soft_bits)
        assert decoded_word == word
