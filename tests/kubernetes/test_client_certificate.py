"""A kubeconfig's own certificates, against a server on loopback that demands them."""

import base64
import ssl
from contextlib import aclosing

import pytest
from aiohttp import web

from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable
from tests.support.certificates import self_signed


async def nodes_at(port, authority, certificate, key):
    authority, certificate, key = (
        base64.b64encode(pem).decode() for pem in (authority, certificate, key)
    )
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": authority}
    user = {"client-certificate-data": certificate, "client-key-data": key}
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    }
    async with aclosing(Kubernetes.connect(kubeconfig, timeout=10)) as client:
        return await client.nodes()


async def test_each_side_proves_itself_and_the_environments_proxy_is_not_used(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", "unusable://proxy")
    server, ours = self_signed("server"), self_signed("poolwright")
    (tmp_path / "server.pem").write_bytes(b"".join(server))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=ours[0].decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(tmp_path / "server.pem")

    async def no_nodes(_):
        return web.json_response({"items": [], "metadata": {"resourceVersion": "1"}})

    runner = web.ServerRunner(web.Server(no_nodes))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    port = runner.addresses[0][1]
    try:
        assert await nodes_at(port, server[0], *ours) == []
        with pytest.raises(KubernetesUnavailable, match="certificate verify failed"):
            await nodes_at(port, ours[0], *ours)
    finally:
        await runner.cleanup()
