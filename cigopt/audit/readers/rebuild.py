"""What the readers of other libraries share."""

from cigopt.errors import InputError


def library_of(value: object) -> str:
    """The package that defines the class of `value`."""
    return type(value).__module__.partition(".")[0]


def cannot_rebuild(what: str, why: str) -> InputError:
    """The one form in which a fit is refused."""
    return InputError(f"{what} cannot be audited: {why}")
