"""Serialization of fixed-length and variable-length bit fields, most significant bit first."""

from collections.abc import Sequence


class BitWriter:
    """Appends bit fields to a bit string. `BitReader` has the inverse of each method."""

    def __init__(self) -> None:
        self._bits = 0
        self._bit_count = 0

    def write(self, value: int, width: int) -> None:
        """Append `value` as an unsigned integer of `width` bits.

        Raises:
            ValueError: If `value` is negative or needs more than `width` bits.
        """
        if not 0 <= value < (1 << width):
            raise ValueError(f"value={value} does not fit in an unsigned field of {width} bits")
        self._bits = (self._bits << width) | value
        self._bit_count += width

    def write_golomb(self, value: int, order: int = 0) -> None:
        """Append `value` in the exponential Golomb code of the given `order`.

        Values below 2^order take order + 1 bits, and each doubling of the range takes two more bits.

        Raises:
            ValueError: If `value` is negative.
        """
        if value < 0:
            raise ValueError(f"value={value} is negative; apply zigzag_encode before the Golomb code")
        codeword = value + (1 << order)
        leading_zero_count = codeword.bit_length() - order - 1
        self.write(codeword, leading_zero_count + codeword.bit_length())

    def write_optional(self, value: int | None, width: int) -> None:
        """Append a presence bit, followed by `value` in `width` bits unless it is None."""
        self.write(0 if value is None else 1, 1)
        if value is not None:
            self.write(value, width)

    def write_bytes(self, content: bytes) -> None:
        """Append `content` at the current bit position, without a length field or byte alignment."""
        self.write(int.from_bytes(content, "big"), 8 * len(content))

    def write_signed(self, values: Sequence[int], order: int) -> None:
        """Append signed integers as zigzag-encoded fields of one common width.

        Args:
            values: At least one integer. Their count is not written.
            order: Order of the Golomb code for the width, which precedes the values.
        """
        unsigned_values = [zigzag_encode(value) for value in values]
        width = max(unsigned_values).bit_length()
        self.write_golomb(width, order)
        for value in unsigned_values:
            self.write(value, width)

    def to_bytes(self) -> bytes:
        """Return the bit string, padded with trailing zeros to whole bytes."""
        padding_bit_count = -self._bit_count % 8
        byte_count = (self._bit_count + padding_bit_count) // 8
        return (self._bits << padding_bit_count).to_bytes(byte_count, "big")


class BitReader:
    """Reads the bit fields that `BitWriter` writes. Every method raises ValueError if `data` ends too early."""

    def __init__(self, data: bytes) -> None:
        self._bits = int.from_bytes(data, "big")
        self._unread_bit_count = 8 * len(data)

    def read(self, width: int) -> int:
        """Read an unsigned integer of `width` bits."""
        if width > self._unread_bit_count:
            raise ValueError(f"truncated data: a field needs {width} bits, but {self._unread_bit_count} remain")
        self._unread_bit_count -= width
        return (self._bits >> self._unread_bit_count) & ((1 << width) - 1)

    def read_golomb(self, order: int = 0) -> int:
        """Read an unsigned integer in the exponential Golomb code of the given `order`."""
        unread_bits = self._bits & ((1 << self._unread_bit_count) - 1)
        leading_zero_count = self._unread_bit_count - unread_bits.bit_length()
        codeword = self.read(2 * leading_zero_count + order + 1)
        return codeword - (1 << order)

    def read_optional(self, width: int) -> int | None:
        """Read a presence bit, and then an unsigned integer of `width` bits if that bit is set."""
        return self.read(width) if self.read(1) else None

    def read_bytes(self, count: int) -> bytes:
        """Read `count` bytes from the current bit position."""
        return self.read(8 * count).to_bytes(count, "big")

    def read_signed(self, count: int, order: int) -> tuple[int, ...]:
        """Read `count` signed integers that `BitWriter.write_signed` wrote with the same `order`."""
        width = self.read_golomb(order)
        return tuple(zigzag_decode(self.read(width)) for _ in range(count))


def zigzag_encode(value: int) -> int:
    """Map the signed integers 0, -1, 1, -2, ... to the unsigned integers 0, 1, 2, 3, ..."""
    return 2 * value if value >= 0 else -2 * value - 1


def zigzag_decode(value: int) -> int:
    """Map the unsigned integers 0, 1, 2, 3, ... back to the signed integers 0, -1, 1, -2, ..."""
    return -(value + 1) // 2 if value % 2 else value // 2
