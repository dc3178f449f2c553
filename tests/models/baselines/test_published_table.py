"""A paper's table of bits and quality as a baseline."""

from pathlib import Path

import numpy as np
import pytest

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.base.errors import InputError
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_tools.codec_names import open_codec

TABLE = "bpp,psnr_db,ssim\n0.1,25,0.5\n0.4,31,0.9\n"
TABLE_FILES = {
    "plain": TABLE.encode(),
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ",").upper().encode("utf-8-sig") + b";;\r\n",
    "tabs in UTF-16": TABLE.replace(",", "\t").encode("utf-16"),
}


@pytest.fixture(params=TABLE_FILES.values(), ids=TABLE_FILES.keys())
def evaluator(request):
    Path("paper.csv").write_bytes(request.param)
    codec = open_codec("table,file=paper.csv")
    return CodecEvaluator(codec, codec.read_sources([SAMPLES_DIRECTORY / "teddy-view-0.png"]))


def test_score_between_two_rows_is_interpolated_in_log_bits(evaluator):
    (entry,) = evaluator.evaluate_awgn(2000, 10)
    bits_per_pixel = entry.record.source_bits / evaluator.codec.modality.get_item_size(entry.sent).element_count
    expected_psnr_db = 25 + 6 * np.log(bits_per_pixel / 0.1) / np.log(4)
    assert entry.record.metrics["psnr_db"] == pytest.approx(expected_psnr_db)


def test_rate_beyond_the_table_sends_only_its_last_row(evaluator):
    (entry,) = evaluator.evaluate_awgn(20_000, 10)
    assert entry.record.metrics["psnr_db"] == 31
    assert entry.record.rate < 6000


def test_rate_below_the_table_is_an_outage(evaluator):
    (entry,) = evaluator.evaluate_awgn(300, 10)
    assert entry.record.status == "skipped"
    assert evaluator.get_frame_metrics(entry)["psnr_db"] < 20


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("rate,quality\n1,2", "needs a column bits or bpp"),
        ('bits,d1_db\n"16,736",52', "plain digits"),
        ("bits,d1_db\n16,736,52", "more fields"),
        ("bpp,d1_db\n1,high", "line 2"),
        ("bpp,d1_db\n0,50", "positive"),
    ],
)
def test_malformed_table_is_rejected_with_the_cause(text, expected_message):
    Path("paper.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        open_codec("table,file=paper.csv")
