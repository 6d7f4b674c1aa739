"""Failures reported to the application, as opposed to a client."""


class ConfigurationError(ValueError):
    """A declaration, certificate or ConfigMap cannot be used. What was in force stays."""


class ListenError(OSError):
    """The server cannot listen on its address."""
