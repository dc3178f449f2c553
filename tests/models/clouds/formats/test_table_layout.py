"""Detection of a table's header and coordinate columns."""

import numpy as np
import pytest

from cloud_support import TABLE_POINTS, XYZ_ROW, write_table
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points

NUMBERED_ROW = "{number}|" + XYZ_ROW
TIMED_ROW = "{time}|" + XYZ_ROW


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("Point|Easting|Northing|Elevation", NUMBERED_ROW),
        ("Point|Northing|Easting|Height|Code", "{number}|{y}|{x}|{z}|TREE"),
        ("FID|POINT_X|POINT_Y|POINT_Z", NUMBERED_ROW),
        ("time|vel_x|pos_x|pos_y|pos_z", "{time}|0.5|" + XYZ_ROW),
        ("z_mm|x_mm|y_mm", "{z}|{x}|{y}"),
        ("normal_x|normal_y|normal_z|x|y|z", "0.6|0.8|0.0|" + XYZ_ROW),
        ('"Normals:0"|"Points:0"|"Points:1"|"Points:2"', "0.5|" + XYZ_ROW),
        ("positionX|positionY|positionZ", XYZ_ROW),
        ("ID|X (m)|Y (m)|Height [m]", NUMBERED_ROW),
        ("Point ID|X|Y|Z", NUMBERED_ROW + "|17"),
        ("Name|X|Y|Z", "#" + NUMBERED_ROW),
        ('"x"|"y"|"z"', '"{number}"|' + XYZ_ROW),
        ("V1|V2|V3", XYZ_ROW),
        ("time|a|b|c", TIMED_ROW),
        ("", NUMBERED_ROW + "|TOPO"),
        ("", "P" + NUMBERED_ROW),
        ("Scan|12|03|2024", XYZ_ROW),
        ("12|03|2024", XYZ_ROW),
    ],
)
def test_coordinate_columns_are_detected(header, template, separator):
    np.testing.assert_array_equal(read_points(write_table(header, template, separator)), TABLE_POINTS)


@pytest.mark.parametrize(
    ("header", "template"), [("0|1|2", XYZ_ROW), ("|0|1|2", NUMBERED_ROW), ("Unnamed: 0|x|y|z", NUMBERED_ROW)]
)
def test_pandas_header_and_index_are_not_read_as_coordinates(header, template):
    np.testing.assert_array_equal(read_points(write_table(header, template)), TABLE_POINTS)


@pytest.mark.parametrize(
    ("header", "template", "cause", "columns"),
    [
        ("", TIMED_ROW, "never decreases", "_,x,y,z"),
        ("a|b|c|d", "0.5|" + XYZ_ROW, "x, y and z cannot be identified", "_,x,y,z"),
        ("pos_x|loc_x|y|z", "0.5|" + XYZ_ROW, "pos_x and loc_x", "_ x y z"),
        ("x|y|intensity|id", XYZ_ROW + "|{number}", "x, y and z cannot be identified", "x,y,z"),
    ],
)
def test_ambiguous_table_requires_the_columns_option(header, template, cause, columns):
    path = write_table(header, template)
    with pytest.raises(InputError, match=f"{cause}.*--columns"):
        read_points(path)
    np.testing.assert_array_equal(read_points(path, columns=columns), TABLE_POINTS)
