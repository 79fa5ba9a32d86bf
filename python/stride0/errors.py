"""The exceptions that stride0 raises."""


class Error(Exception):
    """A failure of stride0 or of a device, with its message."""


class CompileError(Error, ValueError):
    """The module, or an option, is refused."""


class CallError(Error, ValueError):
    """A call's arguments are refused. The results are untouched."""
