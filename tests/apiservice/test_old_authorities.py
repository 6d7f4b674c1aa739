"""Older EKS and kubeadm clusters have CAs with the serial number 0."""

import warnings
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import crypto

from apiservice.auth.peer import identify
from apiservice.auth.trust import Trust


def certificate(name, key, serial):
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    times = (now - timedelta(days=1), now + timedelta(days=1))
    built = x509.CertificateBuilder(subject, subject, key.public_key(), serial, *times)
    return built.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)


def test_such_a_ca_is_trusted_without_a_warning():
    key = ec.generate_private_key(ec.SECP256R1())
    # No library makes one any more, so the number is changed afterwards.
    authority = certificate("ca", key, 0x7B).replace(b"\x02\x01\x7b", b"\x02\x01\x00", 1)
    loaded = crypto.load_certificate(crypto.FILETYPE_ASN1, authority)
    pem = crypto.dump_certificate(crypto.FILETYPE_PEM, loaded).decode()
    with warnings.catch_warnings(action="error"):
        with pytest.raises((Warning, ValueError), match="serial"):
            x509.load_der_x509_certificate(authority)
        trust = Trust.parse({"client-ca-file": pem, "requestheader-client-ca-file": pem})
        peer = identify([certificate("alice", key, 1), authority], trust)
    assert (peer.is_proxy, peer.user.name) == (True, "alice")
