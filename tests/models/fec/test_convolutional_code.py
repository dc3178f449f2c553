from gensec_models.fec.convolutional import decode_convolutional, encode_convolutional


def test_impulse_response_gives_generators_133_and_171():
    coded_bits = encode_convolutional(b"\x80")[:14] < 0
    generators = [int("".join(str(int(bit)) for bit in taps), 2) for taps in coded_bits.reshape(7, 2).T]
    assert generators == [0o133, 0o171]


def test_viterbi_decoder_corrects_four_errors(rng):
    for _ in range(50):
        data = rng.bytes(12)
        soft_bits = encode_convolutional(data)
        soft_bits[rng.choice(len(soft_bits), 4, replace=False)] *= -1
        assert decode_convolutional(soft_bits) == data
