"""Detection of a table's separator and number format."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloud_support import SMALL_CLOUD, format_rows, write_file
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points, read_scan

NUMBER_FORMATS = {
    "plain": ("", "."),
    "us": (",", "."),
    "de": (".", ","),
    "fr": ("\N{NARROW NO-BREAK SPACE}", ","),
    "ch": ("'", "."),
    "plain with decimal comma": ("", ","),
}
"""The thousands separator and the decimal mark of each locale."""


@given(
    points=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1),
    separator=st.sampled_from([" ", "\t", ";", ", "]),
)
def test_python_floats_are_read_exactly(tmp_path_factory, points, separator):
    text = "\n".join(separator.join(map(repr, point)) for point in points)
    np.testing.assert_array_equal(read_points(write_file(tmp_path_factory.getbasetemp() / "floats.xyz", text)), points)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    seed=st.integers(0, 999),
    offset=st.sampled_from([0, 995, 512_000]),
    locale=st.sampled_from(list(NUMBER_FORMATS)),
    separator=st.sampled_from([",", ";", "\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    column_order=st.permutations(range(7)),
    title=st.sampled_from(["", "Maß 7, 2024\n", "sep=;\n", "# 1 2 3\n\n"]),
    strip_zeros=st.booleans(),
)
def test_spreadsheet_export_is_read_exactly_in_any_locale(
    tmp_path_factory, seed, offset, locale, separator, encoding, newline, column_order, title, strip_zeros
):
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(30, 3)) * 9 + offset).round(4)
    colors = rng.integers(256, size=(30, 3))
    thousands_separator, decimal_mark = NUMBER_FORMATS[locale]
    if encoding == "cp1252":  # It cannot encode every thousands separator.
        thousands_separator = ""

    def format_number(value):
        text = f"{value:,.4f}"
        if strip_zeros:
            text = text.rstrip("0").rstrip(".")
        text = text.translate({ord(","): thousands_separator, ord("."): decimal_mark})
        return f'"{text}"' if separator in text else text

    rows = [["X", "Y", "Z", "Red", "Green", "Blue", "Name"]]
    for point, color in zip(points, colors, strict=True):
        rows.append([*map(format_number, point), *map(str, color), '"Süd; 1, a"'])
    lines = [separator.join(row[index] for index in column_order) for row in rows]
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    path.write_text(title + "\n".join(lines), encoding, newline=newline)

    scan = read_scan(path)

    np.testing.assert_array_equal(scan["points"], points)
    np.testing.assert_array_equal(scan["colours"], colors)


def test_comma_is_a_thousands_separator_if_a_column_spans_one_thousand():
    path = write_file("table.csv", 'X,Y,Z\n"1,001","2,045",264\n999,"1,981",292\n')
    assert read_points(path).tolist() == [[1001, 2045, 264], [999, 1981, 292]]


def test_comma_that_always_precedes_three_digits_is_rejected_as_ambiguous():
    path = write_file("table.csv", 'X,Y,Z\n"1,001","2,045","1,264"\n"1,045","1,981","1,292"\n')
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        read_points(path)


def test_dialect_applies_to_every_chunk_of_a_long_table():
    text = format_rows(",", decimal_mark=",", template='"{x}"|"{y}"|"{z}"') * 5000
    np.testing.assert_allclose(read_points(write_file("long.csv", text)), np.tile(SMALL_CLOUD, (5000, 1)))
