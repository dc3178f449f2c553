"""The entry point of the child process of `support.run_cli` and `support.run_script`.

This module imports no gr-gensec package, so that those see the redirected stdout and stderr when they are imported.
"""

import atexit
import os
import signal
import sys


def run_command(arguments, code, environment, output_paths):
    """Execute Python source code as if it ran in a new interpreter.

    Args:
        arguments: The value of `sys.argv`.
        code: The source code to execute.
        environment: The complete set of environment variables.
        output_paths: The existing files that receive stdout and stderr.
    """
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(output_paths, start=1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.argv = arguments
    # If pytest runs as a shell's background job, it and its children ignore SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    atexit._clear()
    try:
        exec(code, {})
    finally:
        # A forked process skips the exit handlers, but one of them sets the exit status after a block's error.
        atexit._run_exitfuncs()
