"""A validating webhook on `pods/eviction`, served on loopback to the real API server."""

import base64
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.certificates import self_signed
from tests.support.control_plane import tolerate

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
NAME = "evictions.example.com"


@asynccontextmanager
async def eviction_webhook(kube, folder, review):
    """`review` is given the pod's name, and returns a Status to refuse with, or None."""

    async def answer(request):
        asked = await request.json()
        status = review(asked["request"]["name"])
        verdict = {"uid": asked["request"]["uid"], "allowed": not status, "status": status}
        return web.json_response(asked | {"request": None, "response": verdict})

    app = web.Application()
    app.router.add_post("/", answer)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    context, certificate = _tls(folder)
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
    webhook = {
        "name": NAME,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule | {"operations": ["CREATE"]}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{runner.addresses[0][1]}/",
            "caBundle": base64.b64encode(certificate).decode(),
        },
    }
    configuration = {"metadata": {"name": NAME}, "webhooks": [webhook]}
    try:
        tolerate(await kube.api.post(CONFIGURATIONS, json=configuration))
        yield
    finally:
        await kube.api.delete(f"{CONFIGURATIONS}/{NAME}")
        await runner.cleanup()


def _tls(folder):
    certificate, key = self_signed("webhook")
    (folder / "webhook.pem").write_bytes(certificate + key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "webhook.pem")
    return context, certificate
