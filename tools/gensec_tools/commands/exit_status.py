"""The exit statuses of the commands."""

from enum import IntEnum


class ExitStatus(IntEnum):
    """Exit status of a command. A run that loses frames to the channel still counts as a success."""

    SUCCESS = 0
    FAILURE = 1
    BAD_INPUT = 2
