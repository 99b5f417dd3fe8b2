"""Errors whose message is meant for the user: the fact, the numbers and the way out."""


class PolyprepError(Exception):
    """A job could not finish, for a reason that the message gives."""


class InputError(PolyprepError, ValueError):
    """A file, a setting or a request that cannot be used as it is."""


class NeedsFlagsError(InputError):
    """The input can be read once `flags` are given. The command line prints the command to run."""

    def __init__(self, message: str, flags: dict[str, str]) -> None:
        super().__init__(message, flags)
        self.flags = flags

    def __str__(self) -> str:
        return str(self.args[0])


class DamagedStoreError(InputError):
    """Part of a store is missing or fails its checksum."""

    def __init__(self, message: str, file: str | None = None) -> None:
        super().__init__(message)
        self.file = file
