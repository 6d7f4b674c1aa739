"""The one exception that commands report as a line of text instead of a traceback."""


class VisibilityError(Exception):
    """Something the user can act on. The message is one line and says what is wrong."""
