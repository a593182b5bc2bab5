"""The error for mistakes that a user can fix."""


class InputError(ValueError):
    """A setting, file or folder is wrong. The message names the cause and the fix."""
