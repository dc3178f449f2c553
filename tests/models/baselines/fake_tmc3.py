"""A test double for MPEG's tmc3: scaled voxels and quantized colors, deflated.

Like tmc3, it rejects PLY files with the type `double`, and writes colors in the order green, blue, red. It imports
only the standard library, so that it starts quickly.
"""

import struct
import sys
import zlib
from pathlib import Path

VALUES_PER_VOXEL = 6


def encode(options):
    header, body = Path(options["uncompressedDataPath"]).read_bytes().split(b"end_header\n")
    if b"double" in header or options["trisoupNodeSizeLog2"] != "0":
        sys.exit("Error: not in this test")
    scale = float(options["positionQuantizationScale"])
    color_step = 2 * int(options.get("qp", 1))
    colors_by_voxel = {}
    for row in struct.iter_unpack("<fffBBB" if b"red" in header else "<fff", body):
        voxel = tuple(round(coordinate * scale) for coordinate in row[:3])
        color = row[3:] if "qp" in options else (0, 0, 0)
        colors_by_voxel[voxel] = [value // color_step * color_step for value in color]
    rows = [(*voxel, *color) for voxel, color in sorted(colors_by_voxel.items())]
    column_major_values = bytes(row[index] for index in range(VALUES_PER_VOXEL) for row in rows)
    Path(options["compressedStreamPath"]).write_bytes(struct.pack("f", scale) + zlib.compress(column_major_values))


def decode(options):
    bitstream = Path(options["compressedStreamPath"]).read_bytes()
    (scale,) = struct.unpack("f", bitstream[:4])
    column_major_values = zlib.decompress(bitstream[4:])
    voxel_count = len(column_major_values) // VALUES_PER_VOXEL
    header_lines = ["ply", "format binary_little_endian 1.0", f"element vertex {voxel_count}"]
    header_lines += [f"property float64 {axis}" for axis in "xyz"]
    header_lines += [f"property uchar {channel}" for channel in ("green", "blue", "red")]
    content = "\n".join([*header_lines, "end_header\n"]).encode()
    for index in range(voxel_count):
        x, y, z, red, green, blue = column_major_values[index::voxel_count]
        content += struct.pack("<dddBBB", x / scale, y / scale, z / scale, green, blue, red)
    Path(options["reconstructedDataPath"]).write_bytes(content)


if __name__ == "__main__":
    command_options = dict(argument.removeprefix("--").split("=") for argument in sys.argv[1:])
    if command_options["mode"] == "0":
        encode(command_options)
    else:
        decode(command_options)
