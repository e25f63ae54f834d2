"""The one exception that means "your input is wrong", as opposed to "our code is"."""


class InputError(Exception):
    """Bad input. The message names the file, the cause and what to do; the command line shows it alone."""
