"""The one exception that jaxrum raises on purpose, and its one warning."""

import difflib
from collections.abc import Iterable


class JaxrumError(ValueError):
    """Bad input, or a job that cannot be done. The message names the cause and the way out.

    Example:
        >>> try:
        ...     jaxrum.SeqPB(4, -1, 0.1)
        ... except jaxrum.JaxrumError as error:
        ...     print(error)
        epsilon must be greater than 0, got -1
    """


class JaxrumWarning(UserWarning):
    """A result was produced, but something about it needs the user's attention.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=jaxrum.JaxrumWarning):
        ...     jaxrum.data.read([["winner", "loser"], ["Tea", "tea"]])
        Traceback (most recent call last):
        jaxrum._util.errors.JaxrumWarning: These names are nearly the same, ...
    """


def unknown_name(what: str, name: object, known: Iterable[str]) -> JaxrumError:
    """The error for a name outside a fixed list, with the nearest one suggested."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return JaxrumError(f"unknown {what} {name!r}: {hint}(choose from {', '.join(names)})")
