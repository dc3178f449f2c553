import laspy
import pytest

from cloud_support import write_file
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points
from support import DENSE_HORSE_PATH


def test_laz_that_declares_billions_of_chunks_is_rejected():
    content = bytearray(DENSE_HORSE_PATH.read_bytes())
    with laspy.open(DENSE_HORSE_PATH) as reader:
        point_data_offset = reader.header.offset_to_point_data
    chunk_table_offset = int.from_bytes(content[point_data_offset : point_data_offset + 8], "little")
    content[chunk_table_offset + 4 : chunk_table_offset + 8] = b"\xff" * 4
    with pytest.raises(InputError, match="4,294,967,295 chunks"):
        read_points(write_file("horse.laz", content))
