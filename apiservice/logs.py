"""Logging that strangers can neither flood nor write secrets into."""

import logging

from aiohttp.http_exceptions import HttpProcessingError
from cachetools import TTLCache

log = logging.getLogger("apiservice")


class Warnings:
    """Logs a message once a minute however often it occurs, and at most 32 different ones."""

    def __init__(self) -> None:
        self._recent: TTLCache[str, None] = TTLCache(maxsize=32, ttl=60)

    def warn(self, message: str) -> None:
        if message not in self._recent and len(self._recent) < self._recent.maxsize:
            self._recent[message] = None
            log.warning("%s", message)


def _is_not_about_malformed_http(record: logging.LogRecord) -> bool:
    # aiohttp quotes the offending line, which may be an Authorization header.
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


http_log = log.getChild("http")
http_log.addFilter(_is_not_about_malformed_http)
