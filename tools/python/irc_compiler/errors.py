"""The exceptions, one for each of irc's exit statuses, and its warning."""


class Error(Exception):
    """`file` is empty, and `line` and `column` are 0, where the error has no place."""

    def __init__(self, message: str, file: str = "", line: int = 0, column: int = 0) -> None:
        place = ":".join(str(part) for part in (file, line, column) if part)
        super().__init__(f"{place}: {message}" if place else message)
        self.message, self.file, self.line, self.column = message, file, line, column


class CheckError(Error):
    """An `expect` in the program failed."""


class InputError(Error, ValueError):
    """Something is wrong with the model, an option or an input."""


class MachineError(Error, RuntimeError):
    """The machine cannot do it: no device, no memory, a full disk."""


class Note(UserWarning):
    """A remark of irc's, such as that an input was frozen."""
