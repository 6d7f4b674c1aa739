import json
import logging
import sys

import pytest

from visibility.server.logs import JsonLines, PlainLines

JWT = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzZWNyZXQifQ.c2VjcmV0"


def record(message, *arguments, error=None):
    try:
        raise error or ValueError
    except Exception:
        raised = sys.exc_info() if error else None
    return logging.LogRecord("visibility.x", logging.WARNING, "", 0, message, arguments, raised)


def test_named_values_become_fields():
    values = {"workload": "ns/w", "tries": 3, "level": "not the level"}
    fields = json.loads(JsonLines().format(record("%(workload)s failed %(tries)d times", values)))
    assert fields.pop("time").endswith("+00:00")
    assert fields == {
        "level": "WARNING",
        "logger": "visibility.x",
        "message": "ns/w failed 3 times",
        "workload": "ns/w",
        "tries": 3,
    }


def test_an_exception_becomes_a_field():
    line = JsonLines().format(record("cannot %s: %s", "write", OSError("it is full")))
    assert json.loads(line)["error"] == "it is full"


@pytest.mark.parametrize("formatter", [JsonLines(), PlainLines()])
def test_a_users_text_stays_on_its_line_and_drives_no_terminal(formatter):
    line = formatter.format(record("%s", 'a\n{"level":"ERROR"}\x1b[2J\x9b\u202e\udc80'))
    assert line.isprintable()
    assert "[2J" in line


@pytest.mark.parametrize("formatter", [JsonLines(), PlainLines()])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("sent 'Authorization: Bearer abcdef.0123456789abcdef'", "0123456789abcdef"),
        (f"token {JWT} has expired", "c2VjcmV0"),
        ("proxy http://ann:hunter22@127.0.0.1:3128 refused", "hunter22"),
        ("-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\n-----END EC PRIVATE KEY-----", "MHcCAQEE"),
    ],
)
def test_credentials_are_left_out_of_messages_fields_and_tracebacks(formatter, text, secret):
    line = formatter.format(record("failed: %(error)s", {"error": text}, error=OSError(text)))
    assert secret not in line
    assert "OSError" in line
    assert line.count("[redacted]") >= 2
