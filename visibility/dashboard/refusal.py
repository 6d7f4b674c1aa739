"""Why the page gets no answer."""


class RefusalError(Exception):
    """A request that gets no answer. The page goes by `reason`, and shows the message."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
