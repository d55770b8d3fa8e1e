"""Every failure that a user can meet: its cause, its fix and its exit code."""


class HpcbuildError(Exception):
    exit_code: int

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


class CheckFailed(HpcbuildError):
    """A package is not fit for its target."""

    exit_code = 1


class Refused(HpcbuildError):
    """The call is wrong, or asks for something impossible."""

    exit_code = 2


class ToolFailed(HpcbuildError):
    """A download, a compiler or another tool failed."""

    exit_code = 3
