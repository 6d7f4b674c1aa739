"""Real kubectl, the plugin and the asynchronous client get the same files and variables.

Each case sets them up, and returns how the request differs from a plain one to staging, or None
if no request may arrive at all.
"""

import contextlib
import json
import ssl
import subprocess
from urllib.parse import unquote

import pytest
import trustme
import uvloop
import yaml

from tests.cli.plugin.standin import CA
from tests.kubeconfig.lab import EXEC_V1, PROBE, inline
from tests.support.tunnels import Tunnels
from visibility.cli.plugin.kube.client import Client
from visibility.errors import VisibilityError
from visibility.kube.client import connect
from visibility.sandbox.binaries import find_binaries

CLIENT = CA.issue_cert("ana.example")
CHAIN, KEY = CLIENT.cert_chain_pems[0], CLIENT.private_key_pem
PLAIN = {"server": "staging", "authorization": "Bearer staging"}
PROD = {"server": "prod", "authorization": "Bearer prod"}
# It leads to this machine, yet Go does not count it as loopback, which is never proxied.
NOT_LOOPBACK = "0.0.0.0"
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def the_first_current_context_wins(lab):
    lab.merge(lab.write("a"), lab.write("b", "prod"))
    return {}


@case
def an_empty_current_context_does_not_count(lab):
    lab.merge(lab.write("a", current=""), lab.write("b", "prod"))
    return PROD


@case
def one_file_may_select_a_context_of_another(lab):
    lab.merge(lab.put("a", "current-context: prod"), lab.write("b", "prod"), lab.write("c"))
    return PROD


@case
def the_first_entry_of_a_name_wins_whole(lab):
    later = lab.write("b", user={"token": "later", "as": "bo"}, server=lab.prod.url)
    lab.merge(lab.write("a"), later)
    return {}


@case
def absent_empty_and_repeated_files_are_skipped(lab):
    lab.merge("absent", "", lab.put("empty", ""), lab.write().name, "config")
    return {}


@case
def a_tilde_in_a_list_is_not_the_home_directory(lab):
    lab.write("b", "prod")
    lab.merge("~/b", lab.write())
    return {}


@case
def a_broken_file_is_not_skipped(lab):
    lab.merge(lab.put("a", "clusters: ["), lab.write("b", "prod"))


@case
def an_unknown_current_context_is_no_reason_to_take_another(lab):
    lab.merge(lab.write("a", current="gone"), lab.write("b", "prod"))


@case
def only_the_first_document_counts(lab):
    lab.put("config", lab.write().read_text() + "---\n" + lab.write("b", "prod").read_text())
    return {}


@case
def json_in_utf_16(lab):
    lab.put("config", json.dumps(yaml.safe_load(lab.write().read_text())).encode("utf-16"))
    return {}


@case
def a_kubeconfig_comes_before_the_service_account(lab):
    lab.write(".kube/config")
    lab.setenv("KUBECONFIG", "")
    lab.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    lab.setenv("KUBERNETES_SERVICE_PORT", str(lab.prod.server_port))
    return {}


@case
def paths_are_relative_to_the_file_that_names_them(lab):
    for name, pem in {"a/ca": CA.cert_pem, "b/crt": CHAIN, "b/key": KEY}.items():
        lab.put(name, pem.bytes())
    lab.put("t", "from a file\n")
    user = {"client-certificate": "crt", "client-key": "./key", "tokenFile": "../t"}
    users = lab.put("b/config", yaml.safe_dump({"users": [{"name": "staging", "user": user}]}))
    lab.merge(users, lab.write("a/config", certificate_authority="ca"))
    return {"authorization": "Bearer from a file", "certificate": "ana.example"}


@case
def a_token_file_comes_before_a_token(lab):
    lab.write(user={"token": "old", "tokenFile": str(lab.put("t", "new"))})
    return {"authorization": "Bearer new"}


@case
def a_name_and_password(lab):
    lab.write(user={"username": "ana", "password": "p"})
    return {"authorization": "Basic YW5hOnA="}


@case
def impersonation(lab):
    extra = {"example.com/scopes": ["read", "write"]}
    whom = {"as": "bö", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    lab.write(user={"token": "staging"} | whom)
    return {
        "impersonate-user": ["bö"],
        "impersonate-uid": ["7"],
        "impersonate-group": ["a", "b"],
        "impersonate-extra-example.com/scopes": ["read", "write"],
    }


@case
def groups_cannot_be_impersonated_without_a_user(lab):
    lab.write(user={"token": "staging", "as-groups": ["a"]})


@case
def an_intermediate_authority_is_enough(lab):
    intermediate = trustme.CA().create_child_ca()
    lab.serve("staging", issuer=intermediate)
    lab.write(certificate_authority_data=inline(intermediate.cert_pem))
    return {}


@case
def another_authority_is_not(lab):
    lab.write(certificate_authority_data=inline(trustme.CA().cert_pem))


@case
def nor_is_a_certificate_for_another_name(lab):
    lab.write(tls_server_name="other.test")


@case
def the_check_may_be_skipped(lab):
    lab.write(insecure_skip_tls_verify=True)
    return {}


@case
def a_server_with_a_path(lab):
    lab.staging.routes[f"/k8s/c-1{PROBE}"] = {}
    lab.write(server=f"{lab.staging.url}/k8s/c-1/")
    return {"prefix": "/k8s/c-1"}


def behind_a_proxy(lab, host, **cluster):
    port = lab.serve("staging", "kubernetes.test").server_port
    lab.write(server=f"https://{host}:{port}", tls_server_name="kubernetes.test", **cluster)


@case
def an_http_proxy(lab):
    behind_a_proxy(lab, "localhost", proxy_url=f"http://u:p%40@{lab.proxy.address}")
    return {"proxy": {("CONNECT", "u:p@", "localhost")}}


@case
def an_https_proxy(lab):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(tls)
    lab.proxy = lab.enter_context(Tunnels(tls))
    lab.write(proxy_url=f"https://{lab.proxy.address}")
    return {"proxy": {("CONNECT", "", "127.0.0.1")}}


@case
def a_socks_proxy_resolves_the_name(lab):
    behind_a_proxy(lab, "localhost", proxy_url=f"socks5://u:p%40@{lab.proxy.address}")
    return {"proxy": {("SOCKS", "u:p@", "localhost")}}


@case
def a_socks_proxy_does_not_excuse_a_wrong_name(lab):
    lab.write(proxy_url=f"socks5://{lab.proxy.address}", tls_server_name="other.test")


@case
def the_proxy_variable(lab):
    behind_a_proxy(lab, NOT_LOOPBACK)
    lab.setenv("HTTPS_PROXY", lab.proxy.address)
    lab.setenv("NO_PROXY", "0.0,.lab.test,192.0.2.0/24")
    return {"proxy": {("CONNECT", "", NOT_LOOPBACK)}}


@case
def the_proxy_variable_in_lower_case_and_for_socks(lab):
    behind_a_proxy(lab, NOT_LOOPBACK)
    lab.setenv("https_proxy", f"socks5://{lab.proxy.address}")
    return {"proxy": {("SOCKS", "", NOT_LOOPBACK)}}


@case
def the_variables_for_other_schemes_do_not_count(lab):
    behind_a_proxy(lab, NOT_LOOPBACK)
    lab.setenv("HTTP_PROXY", lab.proxy.address)
    lab.setenv("ALL_PROXY", lab.proxy.address)
    return {}


@case
def no_proxy_with_a_network(lab):
    behind_a_proxy(lab, NOT_LOOPBACK)
    lab.setenv("HTTPS_PROXY", lab.proxy.address)
    lab.setenv("NO_PROXY", "lab.test, 0.0.0.0/8")
    return {}


@case
def loopback_is_exempt_from_the_variable(lab):
    lab.write()
    lab.setenv("HTTPS_PROXY", lab.proxy.address)
    return {}


@case
def proxy_url_comes_before_the_variables(lab):
    behind_a_proxy(lab, NOT_LOOPBACK, proxy_url=f"http://file:x@{lab.proxy.address}")
    lab.setenv("HTTPS_PROXY", f"http://variable:x@{lab.proxy.address}")
    lab.setenv("NO_PROXY", "*")
    return {"proxy": {("CONNECT", "file:x", NOT_LOOPBACK)}}


@case
def a_proxy_that_refuses_is_not_gone_around(lab):
    lab.proxy.refusing = True
    lab.write(proxy_url=f"http://{lab.proxy.address}")


@case
def a_plugin_beside_the_kubeconfig(lab):
    token = "{'token': sys.argv[1] + os.environ['WHO'] + str(info['spec'])}"
    settings = {"command": "bin/login", "args": ["get "], "env": [{"name": "WHO", "value": "ana"}]}
    lab.merge(lab.write("a/config", user=lab.plugin(token, "a/bin/login", **settings)))
    return {"authorization": "Bearer get ana{'interactive': False}"}


@case
def a_plugin_is_told_of_the_cluster(lab):
    token = "{'token': json.dumps(info['spec']['cluster'], sort_keys=True)}"
    lab.put("ca", CA.cert_pem.bytes())
    lab.write(
        user=lab.plugin(token, provideClusterInfo=True),
        certificate_authority="ca",
        tls_server_name="127.0.0.1",
        proxy_url=f"http://{lab.proxy.address}",
        extensions=[{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}],
    )
    told = {
        "certificate-authority-data": inline(CA.cert_pem),
        "config": {"audience": "a"},
        "proxy-url": f"http://{lab.proxy.address}",
        "server": lab.staging.url,
        "tls-server-name": "127.0.0.1",
    }
    return {"authorization": f"Bearer {json.dumps(told)}", "proxy": {("CONNECT", "", "127.0.0.1")}}


@case
def a_plugin_gives_a_token_and_a_certificate(lab):
    pair = {"clientCertificateData": CHAIN.bytes().decode(), "clientKeyData": KEY.bytes().decode()}
    lab.write(user=lab.plugin(pair | {"token": "staging"}, apiVersion=f"{EXEC_V1}beta1"))
    return {"certificate": "ana.example"}


@case
def a_token_comes_before_a_plugin(lab):
    lab.write(user=lab.plugin("{'token': 'plugin'}") | {"token": "staging"})
    return {}


@case
def a_plugin_that_fails_does_not_make_us_anonymous(lab):
    lab.write(user=lab.plugin("sys.exit(1)"))


@pytest.fixture(scope="module")
def kubectl():
    """It is looked up before a case changes HOME, where the cache is."""
    # `get --raw` would drop the server's path.
    command = [find_binaries(["kubectl"]) / "kubectl", "version", "--request-timeout=10s"]
    return lambda: subprocess.run(command, stdin=subprocess.DEVNULL)


def plugin():
    Client({}).get(PROBE)


def asynchronous():
    async def ask():
        async with connect() as client:
            await client.get(PROBE)

    # The server's event loop, which does TLS in its own way.
    uvloop.run(ask())


def arrived(lab):
    for name, server in lab.servers.items():
        for request in server.requests[-1:]:
            seen = {
                "server": name,
                "prefix": request.path.rpartition("/")[0],
                "authorization": request.headers["Authorization"],
                "certificate": request.peer,
                "proxy": set(lab.proxy.log),
            }
            for header, value in request.headers.items():
                if header.lower().startswith("impersonate-"):
                    text = value.encode("latin-1").decode()
                    seen.setdefault(unquote(header.lower()), []).append(text)
            return {key: value for key, value in seen.items() if value}
    return None


@pytest.mark.parametrize("name", CASES)
def test_all_three_clients_agree(kubectl, lab, name):
    difference = CASES[name](lab)
    seen = {}
    for label, client in {"kubectl": kubectl, "plugin": plugin, "async": asynchronous}.items():
        with contextlib.suppress(VisibilityError):
            client()
        seen[label] = arrived(lab)
        for log in (lab.proxy.log, *(server.requests for server in lab.servers.values())):
            log.clear()
    assert seen == dict.fromkeys(seen, None if difference is None else PLAIN | difference)
