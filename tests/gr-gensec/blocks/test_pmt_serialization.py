"""The fast PDU converters, compared with those of GNU Radio."""

import numpy as np
import pmt
import pytest

from gensec.blocks.pmt_serialization import make_pdu, read_pdu

DATA = np.float32([1.5, -2e-9])
COMMON_FIELDS = {
    "none": None,
    "text": "é",
    "bytes": np.uint8([1, 255]),
    "float64": np.array([5.6e6 + 1e-6]),
    "list": [1, 2],
}
SCALAR_FIELDS = {"true": True, "false": False, "min_int32": -(2**31), "int64": 2**31, "real": 0.1}
FIELDS_OF_OTHER_MODULES = {"rx_time": (7, 0.5), "complex": 1j}

parametrize_fields = pytest.mark.parametrize(
    "fields",
    [COMMON_FIELDS, COMMON_FIELDS | SCALAR_FIELDS, COMMON_FIELDS | FIELDS_OF_OTHER_MODULES],
    ids=["common types", "scalars", "types of other modules"],
)


def make_reference_pdu(fields):
    return pmt.cons(pmt.to_pmt(fields), pmt.to_pmt(DATA))


@parametrize_fields
def test_make_pdu_matches_gnu_radio(fields):
    assert pmt.serialize_str(make_pdu(fields, DATA)) == pmt.serialize_str(make_reference_pdu(fields))


@parametrize_fields
def test_read_pdu_parses_a_pdu_from_gnu_radio(fields):
    np.testing.assert_equal(read_pdu(make_reference_pdu(fields)), (fields, DATA))
