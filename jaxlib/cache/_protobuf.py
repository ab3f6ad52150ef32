"""Splits a serialized protocol buffer into its fields. jaxlib does not require protobuf."""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5

#: Field number -> its values, in order. A value that has a length comes without it.
Fields = dict[int, list[int | bytes]]


def split(message: bytes) -> Fields:
    """Raises ValueError if this is no message."""
    fields: Fields = {}
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        value: int | bytes
        if tag & 7 == _VARINT:
            value, position = _varint(message, position)
        else:
            if tag & 7 == _SIZED:
                size, position = _varint(message, position)
            elif tag & 7 in (_FIXED32, _FIXED64):
                size = 4 if tag & 7 == _FIXED32 else 8
            else:
                raise ValueError(f"unknown wire type {tag & 7}")
            value, position = message[position : position + size], position + size
            if position > len(message):
                raise ValueError("the message is cut short")
        fields.setdefault(tag >> 3, []).append(value)
    return fields


def blobs(values: list[int | bytes]) -> list[bytes]:
    """The values of a field of strings or of messages."""
    result = [value for value in values if isinstance(value, bytes)]
    if len(result) != len(values):
        raise ValueError("a number stands where a string or a message should")
    return result


def _varint(message: bytes, start: int) -> tuple[int, int]:
    if start < len(message) and message[start] < 0x80:  # Most are this short.
        return message[start], start + 1
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number does not end")
