"""Certificates that the server did not make, in Secrets as cert-manager writes them."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from visibility.install.provided import SERVICE_NAME

authority = trustme.CA


def tls_secret(certificate, key, bundle):
    data = {"tls.crt": certificate, "tls.key": key, "ca.crt": bundle}
    return {
        "metadata": {"name": "provided-certificate"},
        "type": "kubernetes.io/tls",
        "data": {name: b64encode(pem).decode() for name, pem in data.items() if pem is not None},
    }


def provided_secret(issuer, root=None, name=SERVICE_NAME, **options):
    """Without `root` it has no ca.crt."""
    leaf = issuer.issue_cert(name, **options)
    chain = b"".join(pem.bytes() for pem in leaf.cert_chain_pems)
    return tls_secret(chain, leaf.private_key_pem.bytes(), root and root.cert_pem.bytes())


def self_signed_secret(usage=x509.ExtendedKeyUsageOID.SERVER_AUTH):
    """From a selfSigned Issuer: the certificate is no CA, and yet is its own ca.crt."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVICE_NAME)])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(90)
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVICE_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    key_pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return tls_secret(certificate, key_pem, certificate)
