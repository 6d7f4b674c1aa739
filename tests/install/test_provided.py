from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509

from tests.install.certificates import authority, provided_secret, self_signed_secret
from visibility.install.provided import EXPIRY_MARGIN, parse_provided

NOW = datetime.now(UTC)
ROOT, OTHER = authority(), authority()


def changed(**files):
    secret = provided_secret(ROOT, ROOT)
    for name, pem in files.items():
        secret["data"][name.replace("_", ".")] = b64encode(pem).decode()
    return secret


def test_the_authority_that_vouches_comes_first():
    secret = changed(ca_crt=OTHER.cert_pem.bytes() + ROOT.cert_pem.bytes())
    expected = x509.load_pem_x509_certificates(ROOT.cert_pem.bytes() + OTHER.cert_pem.bytes())
    assert list(parse_provided(secret, NOW).authorities) == expected


@pytest.mark.parametrize("issuer", [ROOT, ROOT.create_child_ca()])
def test_without_a_ca_the_end_of_the_chain_is_trusted(issuer):
    provided = parse_provided(provided_secret(issuer), NOW)
    assert provided.authorities == provided.chain[-1:]


@pytest.mark.parametrize(
    "options", [{"key_type": trustme.KeyType.RSA}, {"name": "*.queue-visibility.svc"}]
)
def test_other_shapes_are_accepted(options):
    secret = provided_secret(ROOT, ROOT, **options)
    assert parse_provided(secret, NOW).key_pem == b64decode(secret["data"]["tls.key"])


def test_files_saved_on_windows_are_accepted():
    secret = provided_secret(ROOT, ROOT)
    chain = parse_provided(secret, NOW).chain
    for name, value in secret["data"].items():
        pem = b"\xef\xbb\xbf" + b64decode(value).replace(b"\n", b"\r\n").rstrip()
        secret["data"][name] = b64encode(pem).decode()
    assert parse_provided(secret, NOW).chain == chain


@pytest.mark.parametrize(
    ("secret", "reason"),
    [
        ({}, "tls.crt holds no"),
        (changed(ca_crt=b"text"), "ca.crt holds no"),
        (changed(tls_key=b""), "not a matching"),
        (changed(tls_key=OTHER.private_key_pem.bytes()), "not a matching"),
        (provided_secret(ROOT, OTHER), "does not lead to"),
        (provided_secret(ROOT, ROOT, "other.example"), "DNS names do not include"),
        (provided_secret(ROOT, ROOT, not_after=NOW + EXPIRY_MARGIN / 2), "only until"),
        (provided_secret(ROOT, ROOT, not_before=NOW + timedelta(hours=1)), "only from"),
        (self_signed_secret(x509.ExtendedKeyUsageOID.CLIENT_AUTH), "server auth"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(secret, reason):
    with pytest.raises(ValueError, match=reason):
        parse_provided(secret, NOW)
