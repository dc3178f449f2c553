"""Validation of the baselines' options."""

from collections.abc import Collection

from gensec_models.base.errors import InputError


def validate_choice(option_name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`, or else raise InputError that lists them."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option_name}={value} must be one of {', '.join(choices)}")
    return value
