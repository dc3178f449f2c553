"""Changes the settings of a running block, from a GRC callback or from a message on its `command` port."""

from collections.abc import Callable, Mapping
from typing import Any

import pmt
from gnuradio import gr

from gensec.terminal import print_error

Setters = Mapping[str, Callable[[Any], None]]
"""The function that changes each setting, by the setting's name in commands."""


class CommandPortMixin:
    """Adds a `command` port to a block. An invalid command prints an error, and the flowgraph continues unchanged."""

    def get_setters(self) -> Setters:
        """Return the settings that can be changed. A setter raises ValueError or TypeError for an invalid value."""
        raise NotImplementedError

    def register_command_port(self, block: gr.basic_block) -> None:
        """Add the input port `command` to `block`, which is the object that this mixin is part of."""
        block.message_port_register_in(pmt.intern("command"))
        block.set_msg_handler(pmt.intern("command"), self.handle_command)

    def apply_settings(self, **values: Any) -> None:
        """Change the named settings.

        A name may have the prefix `set_`. GRC callbacks need it, since GRC would replace a bare name with the flowgraph
        variable of that name.
        """
        setters = self.get_setters()
        for keyword, value in values.items():
            name = keyword.removeprefix("set_")
            if name not in setters:
                print_error(f"ignored {name}={value}: this block's settings are {', '.join(setters)}")
                continue
            try:
                setters[name](value)
            except (ValueError, TypeError) as error:
                print_error(f"ignored {name}={value}: {error}")

    def handle_command(self, message: Any) -> None:
        """Apply a PMT dictionary of settings, or one (name, value) pair as Qt's message widgets send it."""
        if pmt.is_pair(message) and pmt.is_symbol(pmt.car(message)):
            message = pmt.dict_add(pmt.make_dict(), pmt.car(message), pmt.cdr(message))
        try:
            self.apply_settings(**pmt.to_python(message))
        except (ValueError, TypeError):
            print_error("ignored a message on the command port: it must be a (name, value) pair or a dictionary")
