"""The command's exit statuses, as exceptions."""


class Error(Exception):
    """What onnxfold raises."""


class BadInputError(Error, ValueError):
    """A wrong option, a model that cannot be read or is invalid, or a failed write."""


class UnsupportedError(Error):
    """An operator, a device or an argument is unsupported, or a limit is passed."""
