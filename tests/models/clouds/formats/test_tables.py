"""Rows of a table that are incomplete or are not points."""

import re

import numpy as np
import pytest

from cloud_support import TABLE_POINTS, XYZ_ROW, write_file, write_table
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_point_cloud_data, read_points, read_scan
from gensec_models.clouds.scan_modality import Scans


@pytest.mark.parametrize(
    ("label", "values"),
    [("Total", TABLE_POINTS.sum(axis=0)), ("", TABLE_POINTS.sum(axis=0)), ("Average", TABLE_POINTS.mean(axis=0))],
)
def test_summary_row_is_skipped(label, values):
    footer = "|".join([label, *map(str, values.round(3))])
    path = write_table("id|x|y|z", "{number}|" + XYZ_ROW, footer=footer)
    np.testing.assert_array_equal(read_points(path), TABLE_POINTS)


def test_missing_coordinate_invalidates_only_its_point():
    path = write_file("gaps.csv", "x;y;z;i\n1,5;;3;7\n1,5;2;#N/A;7\n" + "4;5,5;6;7\n" * 9 + ";;;\n")
    assert np.isnan(read_point_cloud_data(path).points).any(axis=1).tolist() == [True] * 2 + [False] * 9


def test_missing_field_between_spaces_is_rejected_with_its_line_number():
    path = write_file("gaps.xyz", "4 5.5 6 7\n" * 9 + "1.5  3 7\n")
    with pytest.raises(InputError, match="line 10"):
        read_points(path)


def test_missing_attribute_values_drop_the_attribute_with_a_note():
    path = write_file("gaps.csv", "x,y,z,intensity\n0.5,1,2,7\n3,4,5,\n6,7,9,n/a\n")
    (source,) = Scans().read_sources([path])
    assert re.search("without colou?rs or intensity", source.note)
    assert source.item["points"].tolist() == [[0.5, 1, 2], [3, 4, 5], [6, 7, 9]]


def test_scans_of_a_pts_file_are_concatenated():
    path = write_file("two.pts", "2\n0.5 1 2 -900 10 20 30\n3.5 4 5 -900 10 20 30\n1\n6.5 7 9 -900 40 50 60\n")
    assert read_scan(path)["colours"].tolist() == [[10, 20, 30], [10, 20, 30], [40, 50, 60]]
