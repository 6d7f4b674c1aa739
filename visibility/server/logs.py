"""Logging: one line for each record, whatever its text holds, and never a credential.

A call that passes a mapping, as in `log.info("read %(count)d", {"count": 3})`, gets its values
as fields of their own. An exception among the arguments becomes the field `error`.
"""

import json
import logging
import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime

# No call logs these on purpose, but the errors of libraries and proxies quote what they were sent.
_CREDENTIAL = re.compile(
    r"(?i:(?<=\bbearer )|(?<=\bbasic ))[\w.~+/=-]{8,}"
    r"|\beyJ[\w-]+\.[\w-]+\.[\w-]*"
    r"|(?<=://)[^/\s@]+(?=@)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
)


def _redacted(text: str) -> str:
    return _CREDENTIAL.sub("[redacted]", text)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": _redacted(record.getMessage()),
        }
        named = record.args or ()
        if not isinstance(named, Mapping):
            errors = [value for value in named if isinstance(value, BaseException)]
            named = {"error": errors[0]} if errors else {}
        for name, value in named.items():
            fields.setdefault(name, value if isinstance(value, int) else _redacted(str(value)))
        if record.exc_info:
            fields["traceback"] = _redacted(self.formatException(record.exc_info))
        # As ASCII, so that nobody's text can drive the terminal of whoever reads the log.
        return json.dumps(fields, separators=(",", ":"))


class PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record, '%T')} {record.levelname} {record.getMessage()}"]
        if record.exc_info:
            trace = _redacted(self.formatException(record.exc_info))
            lines += [f"    {line}" for line in trace.split("\n")]
        return "\n".join(_printable(_redacted(line)) for line in lines)


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def configure(verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(PlainLines() if sys.stderr.isatty() else JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("visibility", "apiservice"):
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
