"""What is taken from a kubeconfig, and what becomes of odd answers."""

import asyncio
from contextlib import aclosing

import httpx2
import pytest

from shared.kubernetes.answers import EvictionRefused
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable
from shared.workloads.objects import Pod

SECRET = "s3cret"
NO_NODES = {"items": [], "metadata": {"resourceVersion": "1"}}
PLUGIN = {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "no-such"}}


def kubeconfig(user=None, **cluster):
    return {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1", **cluster}}],
        "users": [{"name": "u", "user": user or {"token": SECRET}}],
    }


def answered_by(handler, config=None, **options):
    options = {"timeout": 5, "transport": httpx2.MockTransport(handler), **options}
    return aclosing(Kubernetes.connect(config or kubeconfig(), **options))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "malformed"),
        (SECRET, "malformed"),
        (kubeconfig() | {"current-context": SECRET}, "malformed"),
        (kubeconfig({"token": [SECRET]}), "malformed"),
        (kubeconfig(server="http://cluster.invalid"), "verified https"),
        (kubeconfig(server="https://c.invalid", **{"insecure-skip-tls-verify": True}), "verified"),
        (kubeconfig(server=f"https://me:{SECRET}@cluster.invalid"), "no password"),
        (kubeconfig(**{"certificate-authority": "ca.pem"}), "--flatten"),
        (kubeconfig(**{"certificate-authority-data": "AAAA"}), "cannot be read"),
        (kubeconfig({"tokenFile": "token"}), "credential file"),
        (kubeconfig(PLUGIN), "never run"),
    ],
)
def test_an_unusable_kubeconfig_is_refused_with_its_cause_and_no_secret(config, cause):
    with pytest.raises(KubernetesUnavailable, match=cause) as caught:
        Kubernetes.connect(config, timeout=1)
    assert caught.value.refused
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("user", "sent"), [(PLUGIN, "ours"), ({"token": "own\n"}, "own")])
async def test_our_token_stands_in_for_a_plugin_but_not_for_its_own_token(user, sent):
    async def token():
        return "ours"

    def admit(request):
        known = request.headers["Authorization"] == f"Bearer {sent}"
        return httpx2.Response(200 if known else 401, json=NO_NODES)

    async with answered_by(admit, kubeconfig(user), token=token) as client:
        assert await client.nodes() == []


async def silent(_):
    await asyncio.Event().wait()


def quoting_a_header(_):
    raise httpx2.LocalProtocolError(f"Illegal header value {SECRET}")


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (silent, "no answer in 0.2 s"),
        (quoting_a_header, "cannot be reached"),
        (lambda _: httpx2.Response(200, text="<html>"), "could not be understood"),
        (lambda _: httpx2.Response(200, json={"items": [{}]}), "could not be understood"),
        (lambda _: httpx2.Response(502, text="<html>"), "a 502 that is not the Kubernetes API"),
    ],
)
async def test_every_failure_is_one_sentence(handler, cause):
    async with answered_by(handler, timeout=0.2) as client:
        with pytest.raises(KubernetesUnavailable, match=cause) as caught:
            await client.snapshot()
    assert SECRET not in str(caught.value)


async def test_a_terminating_namespace_refuses_one_pod_and_is_no_lack_of_rights():
    message = "unable to create new content in namespace shop because it is being terminated"
    status = {"kind": "Status", "message": message}
    async with answered_by(lambda _: httpx2.Response(403, json=status)) as client:
        answer = await client.evict(Pod("1", "shop", "web-1", "Deployment shop/web"))
    assert answer == EvictionRefused(f"{message}.", by_budget=False)
