"""The one exception for mistakes that the user can mend."""


class InputError(ValueError):
    """A setting, array, file or device is unusable. The message names the cause and the fix."""
