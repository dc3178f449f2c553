"""The exception for invalid user input, as opposed to a bug in this software."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An invalid file or setting. The message is one line that names the file or setting and the cause."""


def _describe_error(error: Exception) -> str:
    """Return the message of `error` on one line, without an errno prefix."""
    description = getattr(error, "strerror", None) or str(error)
    if isinstance(error, KeyError):
        description = f"missing {description}"
    return " ".join(description.split())


@contextmanager
def reraise_as_input_error(message: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert exceptions that invalid input causes inside the `with` block to InputError.

    An InputError passes through unchanged. A RecursionError is always converted, since parsers raise it for deeply
    nested input.

    Args:
        message: The InputError's message. If it ends in a colon, the original exception's message is appended.
        *error_types: The exception types to convert.
    """
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise InputError(f"{message.rstrip(':')}: the content is nested too deeply") from error
    except error_types as error:
        if message.endswith(":"):
            raise InputError(f"{message} {_describe_error(error)}") from error
        raise InputError(message) from error
