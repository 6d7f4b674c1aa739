"""The faults. Each waits for proof that it has happened, and returns that proof in words."""

import contextlib
import signal
import socket
import ssl
import threading
import time
from base64 import b64decode, b64encode
from collections import Counter

from tests.chaos.etcd import JOB, WORKLOAD
from tests.chaos.rig import STORE_JSON
from tests.chaos.traffic import PARKED
from tests.support.cluster import Api, eventually
from tests.support.partition import second_apiserver
from tests.support.product import OUR_API
from tests.support.proxy import reserves_quota
from tests.support.team import is_true
from visibility.install.manifests import CERTIFICATE_SECRET
from visibility.model import kinds, names

_QUEUE = f"{OUR_API}/clusterqueues/{PARKED}/pendingworkloads"
_RECORDS = f"{OUR_API}/workloadrecords"
_WRITE_FAULTS = (429, 500, "lose", "late")
# Long enough for a replica that fails to notice to give answers that are too old.
_BLIND_SECONDS = 36


def _no_fault(call):
    return None


def _is_about(kind):
    return lambda call: call.path == kind.path()


def restart_apiserver(rig, rng):
    before = [len(replica.proxy.expired) for replica in rig.replicas]
    rig.sandbox.stop_apiserver()
    stopped_at = time.monotonic()
    assert _refuses(lambda: rig.api.status("/readyz"))
    time.sleep(rng.uniform(0, 3))
    rig.sandbox.start_apiserver()
    down = time.monotonic() - stopped_at

    def expired():
        return [len(r.proxy.expired) - n for r, n in zip(rig.replicas, before, strict=True)]

    eventually(lambda: all(expired()))
    return f"down for {down:.0f} s, after which {sum(expired())} watches got 410"


def compact_etcd(rig, rng):
    """A watch that keeps up loses nothing to a compaction, so these are held back first."""
    jobs = _is_about(kinds.JOB)

    def counts():
        relisted = f"listing {kinds.JOB.path()} again"
        return [
            n for r in rig.replicas for n in (sum(map(jobs, r.proxy.expired)), r.said(relisted))
        ]

    before = counts()
    for replica in rig.replicas:
        replica.proxy.muted = jobs
    known = list(rig.etcd.latest[JOB])
    probe = {"metadata": {"annotations": {"chaos": str(rng.random())}}}
    rig.api.patch(kinds.JOB.path(*known[0].split("/")), probe)
    time.sleep(rng.uniform(1, 2))
    revision = rig.etcd.compact()
    for replica in rig.replicas:
        replica.proxy.muted = _no_fault
        replica.proxy.cut_connections()
    eventually(lambda: all(now > then for now, then in zip(counts(), before, strict=True)))
    return f"up to revision {revision}; both replicas got 410 and listed the Jobs again"


def cut_off_etcd(rig, rng):
    """A second kube-apiserver loses etcd, and goes on serving watches from its cache.

    It has all the leader's connections, though new ones go to the healthy one. It also has the
    follower's watches, old and new, while the healthy one answers all its other calls.
    """
    (leader, follower), healthy = rig.roles(), rig.sandbox.url
    with second_apiserver(rig.sandbox, [STORE_JSON]) as second:
        try:
            leader.proxy.upstream = second.url
            follower.proxy.detour = lambda call: _is_lasting_watch(call) and second.url
            for replica in rig.replicas:
                replica.proxy.cut_connections()
            # The watches get 410 there first, and list again.
            time.sleep(2)
            workloads = (second.url, kinds.WORKLOAD.path())
            eventually(lambda: all(workloads in r.proxy.watching for r in rig.replicas))
            rig.wait_until_all_answer()
            second.reaches_etcd.clear()
            leader.proxy.upstream = healthy
            refusal = _wait_for_refusal(follower, _BLIND_SECONDS)
            with Api.from_kubeconfig(rig.sandbox.kubeconfig, second.url) as api:
                assert api.status(kinds.WORKLOAD.path(), resourceVersion=0, limit=1) == 200
                # As its time runs out, it answers with an error or hangs up.
                with contextlib.suppress(ConnectionError):
                    assert api.status(kinds.WORKLOAD.path(), timeout="1s", limit=1) >= 500
            follower.proxy.detour = _no_fault
            rig.wait_until_all_answer()
        finally:
            leader.proxy.upstream, follower.proxy.detour = healthy, _no_fault
    return f"for {_BLIND_SECONDS} s; {refusal}; both answered again before it was back"


def _is_lasting_watch(call):
    """A check's short watch shares a connection with a list, which a Service does not split."""
    return int(call.query.get("timeoutSeconds", 0)) > 3


def stall_followers_watch(rig, rng):
    follower = rig.roles()[1]
    return _blind(rig, follower, "muted")


def slow_followers_watch(rig, rng):
    """Events keep arriving, ever later, which is not the same as being up to date."""
    follower = rig.roles()[1]
    return _blind(rig, follower, "slowed", seconds=2 * _BLIND_SECONDS)


def stall_leaders_watch(rig, rng):
    leader, follower = rig.roles()
    proof = _blind(rig, leader, "muted")
    assert rig.leader() is follower, "a leader that sees nothing has kept the Lease"
    return f"{proof}, and handed the Lease to {follower.name}"


def _blind(rig, replica, how, seconds=_BLIND_SECONDS):
    workloads, struck = _is_about(kinds.WORKLOAD), set()

    def strike(call):
        struck.update([id(call)] if workloads(call) else [])
        return workloads(call)

    setattr(replica.proxy, how, strike)
    try:
        refusal = _wait_for_refusal(replica, seconds)
    finally:
        setattr(replica.proxy, how, _no_fault)
    assert struck
    return f"for {seconds} s, on open connections; {refusal}"


def _wait_for_refusal(replica, seconds):
    """Takes all these seconds. Returns when the replica first answered 503, in words."""
    began, refusal = time.monotonic(), None
    while (elapsed := time.monotonic() - began) < seconds:
        if not refusal and replica.api.status(_QUEUE) == 503:
            refusal = f"503 after {elapsed:.0f} s"
        time.sleep(0.5)
    for path in ("/readyz", OUR_API):
        assert replica.api.status(path) == 200, f"a stale replica does not answer {path}"
    return f"{replica.name}: {refusal or 'never answered 503'}"


def fail_writes(rig, rng):
    """A third of all writes, until each fault has hit a reservation, a Job and some other write."""
    proxy, hits = rig.roles()[0].proxy, Counter()
    targets = ("reservation", "Job", "other")

    def strike(call):
        if call.method == "GET" or "reviews" in call.path or rng.random() > 1 / 3:
            return None
        target = "reservation" if reserves_quota(call) else targets[2 - ("/jobs/" in call.path)]
        fault = min(_WRITE_FAULTS, key=lambda fault: hits[fault, target])
        hits[fault, target] += 1
        return fault

    def all_hit():
        # Writes that got their 500 some seconds ago reach kube-apiserver after all.
        time.sleep(2)
        proxy.release()
        proxy.hold_again()
        return all(hits[fault, target] for fault in _WRITE_FAULTS for target in targets)

    before = len(proxy.late_answers)
    proxies = [replica.proxy for replica in rig.replicas]
    for each in proxies:
        each.fault = strike
    try:
        eventually(all_hit, timeout=180)
    finally:
        for each in proxies:
            each.fault = _no_fault
            each.release()
    total = Counter()
    for (fault, _), count in hits.items():
        total[fault] += count
    landed = sum(status < 300 for status in proxy.late_answers[before:])
    return (
        f"{total[429]} got 429, {total[500]} got 500, {total['lose']} lost their answer, and "
        f"{total['late']} got 500 but went on late ({landed} of those landed)"
    )


def kill_leader(rig, rng):
    leader, took = _strike_leader(rig, rng, signal.SIGKILL)
    assert leader.process.wait() == -signal.SIGKILL

    # Its successor is read while it has every kind but one.
    listing = _is_about(kinds.WORKLOAD)
    leader.proxy.hold_again()
    leader.proxy.fault = lambda c: "hold" if listing(c) and c.query.get("limit") != "1" else None
    leader.start()
    eventually(lambda: any(map(listing, leader.proxy.held)) and leader.api.status(_QUEUE))
    time.sleep(1)
    status = leader.api.status(_QUEUE)
    leader.proxy.fault = _no_fault
    leader.proxy.release()
    leader.proxy.held.clear()
    leader.join_service()
    return f"in mid-reservation; replaced after {took:.0f} s; {status} while it started again"


def stop_postgresql_and_kill_leader(rig, rng):
    """Workloads finish and are deleted meanwhile, so only the replicas' buffers know of them."""

    def finished():
        latest = rig.etcd.latest[WORKLOAD].copy().items()
        return {key for key, workload in latest if workload and is_true(workload, "Finished")}

    rig.postgresql.stop()
    earlier = finished()
    eventually(lambda: len(finished() - earlier) >= 3)
    for key in (deleted := finished() - earlier):
        rig.api.delete(kinds.WORKLOAD.path(*key.split("/")))
    eventually(lambda: not deleted & finished())
    assert {replica.api.status(_RECORDS) for replica in rig.replicas} == {503}
    proof = kill_leader(rig, rng)
    rig.postgresql.start()
    for replica in rig.replicas:
        eventually(lambda r=replica: r.api.status(_RECORDS), 200)
    return f"{len(deleted)} finished Workloads were deleted meanwhile; killed {proof}"


def pause_leader(rig, rng):
    before = [replica.said("no longer leading") for replica in rig.replicas]
    leader, took = _strike_leader(rig, rng, signal.SIGSTOP)
    time.sleep(rng.uniform(0, 2))
    leader.process.send_signal(signal.SIGCONT)
    eventually(lambda: leader.said("no longer leading") > before[rig.replicas.index(leader)])
    leader.join_service()
    return f"in mid-reservation; replaced after {took:.0f} s; its write came late and got 409"


def _strike_leader(rig, rng, blow):
    """The reservation that is on its way arrives only after another replica has taken over."""
    (leader, follower), struck, skip = rig.roles(), threading.Event(), rng.randint(0, 2)
    proxy, seen = leader.proxy, []

    def strike(call):
        if reserves_quota(call) and not struck.is_set():
            seen.append(call)
            if len(seen) > skip:
                leader.process.send_signal(blow)
                leader.leave_service()
                struck.set()
                return "hold"
        return None

    proxy.hold_again()
    proxy.late_answers.clear()
    proxy.fault = strike
    assert struck.wait(90), "no reservation was made"
    struck_at = time.monotonic()
    eventually(lambda: rig.leader() is follower)
    took = time.monotonic() - struck_at

    path, version = seen[-1].path.removesuffix("/status"), _precondition(seen[-1])
    eventually(lambda: rig.api.get(path)["metadata"]["resourceVersion"] != version)
    proxy.fault = _no_fault
    proxy.release()
    eventually(lambda: proxy.late_answers, [409])
    return leader, took


def _precondition(call):
    return call.body.split(b'"resourceVersion":"')[1].split(b'"')[0].decode()


def rotate_token(rig, rng):
    old, anchor = rig.token, rig.token_anchor
    rig.issue_token()
    rig.api.delete(kinds.SECRET.path(names.NAMESPACE, anchor))
    tls = ssl.create_default_context(cafile=rig.sandbox.ca)
    with Api(rig.sandbox.url, tls, old) as api:
        eventually(lambda: api.status(kinds.JOB.path(), limit=1), 401, interval=0.5)
    return "the old token gets 401"


def rotate_serving_certificate(rig, rng):
    path = kinds.SECRET.path(names.NAMESPACE, CERTIFICATE_SECRET)
    old = _first_authority(rig.api.get(path))
    assert all(_is_signed_by(replica, old) for replica in rig.replicas)
    rig.api.delete(path)
    new = _first_authority(eventually(lambda: rig.api.get(path)))
    eventually(lambda: all(_is_signed_by(r, new) for r in rig.replicas), interval=0.5)
    assert not any(_is_signed_by(replica, old) for replica in rig.replicas)

    # The old CA would stay in the bundles for a day.
    bundle = b64encode(new.encode()).decode()
    rig.api.patch(path, {"data": {"ca.crt": bundle}})
    service = kinds.API_SERVICE.path(name=f"v1.{names.GROUP}")
    eventually(lambda: rig.api.get(service)["spec"]["caBundle"], bundle)
    return "both replicas serve a new one, and the old CA has left the APIService"


def _first_authority(secret):
    end = "-----END CERTIFICATE-----\n"
    return b64decode(secret["data"]["ca.crt"]).decode().split(end)[0] + end


def _is_signed_by(replica, authority):
    tls = ssl.create_default_context(cadata=authority)
    try:
        with (
            socket.create_connection(("127.0.0.1", replica.port), timeout=30) as plain,
            tls.wrap_socket(plain, server_hostname="localhost"),
        ):
            return True
    except ssl.SSLCertVerificationError:
        return False


def rotate_front_proxy_ca(rig, rng):
    old = rig.sandbox.front_proxy
    as_admin = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
    _wait_until_replicas(rig, old, accept=True, headers=as_admin)
    rig.sandbox.rotate_front_proxy_ca()
    _wait_until_replicas(rig, old, accept=False, headers=as_admin)
    _wait_until_replicas(rig, rig.sandbox.front_proxy, accept=True, headers=as_admin)
    return "both replicas refuse the aggregator's old certificate, and take its new one"


def rotate_cluster_ca(rig, rng):
    """It signs kube-apiserver's certificate, and every user's."""
    sandbox = rig.sandbox
    old = sandbox.certificate_for("admin", ["system:masters"])
    trusting_old = ssl.create_default_context(cafile=sandbox.ca)
    _wait_until_replicas(rig, old, accept=True)
    with sandbox.rotating_cluster_ca():
        for replica in rig.replicas:
            replica.proxy.reload_certificates()
            replica.proxy.cut_connections()
        _wait_until_replicas(rig, sandbox.certificate_for("admin", ["system:masters"]), accept=True)
        rig.renew_clients()
    _wait_until_replicas(rig, old, accept=False)
    with Api(sandbox.url, trusting_old) as api:
        assert _refuses(lambda: api.status("/readyz"))
    return "the old CA no longer verifies kube-apiserver, and both replicas refuse its users"


def _wait_until_replicas(rig, pair, accept, headers=None):
    for replica in rig.replicas:
        with replica.client(pair) as api:

            def is_refused(api=api):
                return _refuses(lambda: api.request("GET", "/apis", headers=headers).status)

            eventually(is_refused, not accept, interval=0.3)


def _refuses(status):
    try:
        return status() == 401
    except OSError:
        return True
