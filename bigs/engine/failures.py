"""What a job's record says when its program raises."""

import traceback

from bigs.errors import BigsError


class Lost(Exception):
    """The task did not run to its end, through no error of its own, and is to be tried again."""

    def __init__(self, killed: str | None) -> None:
        super().__init__(killed)
        self.killed = killed
        """The process that died while running it, if one did."""


class ClusterError(BigsError):
    """Ends the worker, and leaves its jobs for another."""


def describe(error: BaseException) -> str:
    if isinstance(error, BigsError):
        text = str(error)
    else:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f": {error}" if str(error) else ""
        text = f"{type(error).__name__}{message} (in {place.name}, {place.filename}, line {place.lineno})"
    return text.encode(errors="backslashreplace").decode()  # A file's name may not be valid Unicode.
