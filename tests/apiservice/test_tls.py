"""A client certificate that cannot be verified proves nothing, and breaks nothing."""

import asyncio
import datetime
import socket
import ssl

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from apiservice import ConfigurationError
from tests.apiservice.toy import STOCK, issue, key_pair

FORGED = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
PEM, PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8


def proxy_certificate(authority, signer, usage):
    """The proxy's certificate in the name of `authority`, with that CA's own behind it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            x509.load_pem_x509_certificate(authority.cert_pem.bytes()).subject,
            x509.Name.from_rfc4514_string("CN=front-proxy"),
            key.public_key(),
            1,
            now - day,
            now + day,
        )
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .sign(
            serialization.load_pem_private_key(signer.private_key_pem.bytes(), None),
            hashes.SHA256(),
        )
    )
    private = key.private_bytes(PEM, PKCS8, serialization.NoEncryption())
    return trustme.LeafCert(private, certificate.public_bytes(PEM), [authority.cert_pem.bytes()])


CLIENT, SERVER = x509.ExtendedKeyUsageOID.CLIENT_AUTH, x509.ExtendedKeyUsageOID.SERVER_AUTH
UNVERIFIABLE = {
    "unknown CA": lambda pki: issue(trustme.CA(), "front-proxy"),
    "unknown CA, sent along": lambda pki: proxy_certificate(ca := trustme.CA(), ca, CLIENT),
    "wrong signature": lambda pki: proxy_certificate(pki.proxy_ca, trustme.CA(), CLIENT),
    "a user's, forged": lambda pki: proxy_certificate(pki.client_ca, trustme.CA(), CLIENT),
    "only for servers": lambda pki: proxy_certificate(pki.proxy_ca, pki.proxy_ca, SERVER),
    "not yet valid": lambda pki: issue(
        pki.proxy_ca, "front-proxy", not_before=datetime.datetime(2900, 1, 1)
    ),
}


@pytest.mark.parametrize("fault", UNVERIFIABLE)
async def test_it_opens_public_routes_and_leaves_the_rest_to_a_token(running, pki, toy, fault):
    client = running.client(UNVERIFIABLE[fault](pki), FORGED)
    assert (await client.post("/hook", json={})).status == 200
    assert (await client.get("/readyz")).status == 200
    assert [(await client.get(path)).status for path in (STOCK, "/apis", "/metrics")] == [401] * 3
    assert (await client.get(STOCK, headers={"Authorization": "Bearer good-token"})).status == 200
    assert [request.user.name for request in toy.requests] == ["system:anonymous", "robot"]


async def test_the_same_certificate_without_a_fault_is_trusted(running, pki, toy):
    await running.client(proxy_certificate(pki.proxy_ca, pki.proxy_ca, CLIENT), FORGED).get(STOCK)
    assert toy.requests[-1].user.name == "admin"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("trusted", "code"), [(True, b"200"), (False, b"401")])
async def test_no_session_is_resumed(running, pki, version, trusted, code):
    context = pki.client_context(pki.proxy if trusted else UNVERIFIABLE["wrong signature"](pki))
    context.maximum_version = version

    def ask(session):
        plain = socket.create_connection(("127.0.0.1", running.port))
        with context.wrap_socket(plain, server_hostname="127.0.0.1", session=session) as tls:
            tls.sendall(f"GET {STOCK} HTTP/1.1\r\nHost: x\r\nX-Remote-User: a\r\n\r\n".encode())
            assert (tls.recv(4096).split()[1], tls.session_reused) == (code, False)
            return tls.session

    await asyncio.to_thread(lambda: ask(ask(None)))


async def test_a_serving_certificate_is_sent_with_its_chain(running, pki):
    leaf = pki.serving_ca.create_child_ca().issue_cert("127.0.0.1")
    chain = b"".join(link.bytes() for link in leaf.cert_chain_pems)
    running.server.set_certificate(chain, leaf.private_key_pem.bytes())
    assert (await running.client().get("/readyz")).status == 200


async def test_an_unusable_serving_key_is_refused(running, pki):
    certificate, key = key_pair(pki.serving)
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        PEM, PKCS8, serialization.BestAvailableEncryption(b"secret")
    )
    of_another_kind = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes()
    for pair in [(certificate, x) for x in (locked, of_another_kind, b"")] + [(b"junk", key)]:
        with pytest.raises(ConfigurationError, match="matching, unencrypted"):
            running.server.set_certificate(*pair)
