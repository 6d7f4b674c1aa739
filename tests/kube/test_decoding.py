import pytest

from visibility.kube.decoding import decode


def test_what_surrounds_a_value_that_is_too_deep_is_kept():
    deep = b'{"f:a":' * 10_000 + b"{}" + b"}" * 10_000
    document = decode(b'{"before": "{[\\"", "deep": %b, "after": [1, "\xff"]}' % deep)
    assert (document["before"], document["after"]) == ('{["', [1, "\ufffd"])
    assert document["deep"].keys() == {"f:a"}


@pytest.mark.parametrize("content", [b"<html>", b'{"a": [1', b"[" * 5000, b""])
def test_what_is_not_json_is_refused(content):
    with pytest.raises(ValueError, match=r"cut short|Expecting"):
        decode(content)
