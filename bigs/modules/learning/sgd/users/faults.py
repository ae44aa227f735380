"""Errors in a user's code, told by the user's own file and line."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from bigs.errors import BigsError

PINNED_PREFIX = "_bigs_job_"
"""With a hash of their source, the package that a job's own modules are imported in."""
_CALLERS = ("bigs", "contextlib", "importlib", "_frozen_importlib", "_frozen_importlib_external")


def without_package(text: str) -> str:
    return re.sub(rf"{PINNED_PREFIX}\w+\.", "", text)


def blame(error: BaseException, subject: str) -> BigsError:
    """The place is the deepest in the first package that bigs called, and so not inside a library."""
    users_package, place = None, ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _CALLERS and package == (users_package := users_package or package):
            place = f" ({frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
    message = f": {without_package(str(error))}" if str(error) else ""
    return BigsError(f"{subject} raised {type(error).__name__}{message}{place}")


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except BigsError:
        raise
    except (Exception, SystemExit) as error:
        raise blame(error, subject) from error
