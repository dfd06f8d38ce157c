"""No token and no kubeconfig reaches a log, a document, an announcement or an answer."""

import base64
import json
import logging

import yaml

from tests.support.client import AksPools, AroPools, eventually
from tests.support.world import BACKEND_TOKEN
from tools.simulator import Fault
from tools.simulator.kubernetes import Kubernetes

FETCHED, MANGLED, CONFIGURED = "fetched-secret", "mangled-secret", "configured-secret"
LARGER = "Standard_D8s_v5"


def credentials(text):
    value = base64.b64encode(text.encode()).decode()
    return {"kubeconfigs": [{"name": "clusterUser", "value": value}]}


def kubeconfig_with(kubernetes, secret):
    kubeconfig = kubernetes.kubeconfig()
    kubeconfig["users"].append({"name": "other", "user": {"token": secret}})
    return kubeconfig


async def test_no_secret_shows_whether_things_go_well_or_badly(azure, blobs, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "poolwright")
    await azure.add_messaging(blobs)
    simulator, issuer, kubernetes = azure.simulator, azure.issuer, Kubernetes()
    async with kubernetes.serve():
        shop, lab = (
            simulator.aks.add_cluster("shop", nodes=kubernetes),
            simulator.aks.add_cluster("lab"),
        )
        bank = simulator.aro.add_cluster("bank")
        fetched = credentials(yaml.safe_dump(kubeconfig_with(kubernetes, FETCHED)))
        mangled = credentials(f"users: [{{user: {{token: {MANGLED}")
        for name, body in (("shop", fetched), ("lab", mangled)):
            simulator.inject(Fault("POST", f"{name}/listCluster", None, status=200, body=body))
        refused = kubeconfig_with(kubernetes, CONFIGURED)
        refused["contexts"][0]["context"]["user"] = "other"
        azure.set(POOLWRIGHT_KUBECONFIGS=json.dumps({bank.id: refused}))
        url = await azure.add_instance()
        tokens = [issuer.token(), issuer.token(exp=1), issuer.token(oid="x"), issuer.forged_token()]
        client, *strangers = (azure.client(url, token) for token in tokens)

        replies = [await stranger.get(shop.id) for stranger in strangers]
        plans = []
        for pools in (AksPools(client, shop), AksPools(client, lab), AroPools(client, bank)):
            pools.add_existing("web")
            plans.append(await pools.post("web", "plan", {"properties": pools.vm_size(LARGER)}))
            rollout = await pools.patch(
                "web", rollout={"batchSoakSeconds": 0}, **pools.vm_size(LARGER)
            )
            await rollout.until(
                lambda op: "endTime" in op or op["waitingCode"] == "KubernetesUnavailable"
            )
            replies += [rollout, await client.get(f"{pools.cluster.id}/instances")]
        simulator.token = "rotated"
        denied = await AksPools(client, shop).create("jobs")
        replies += [*plans, denied, await client.get("/clusters"), await client.get("/operations")]
        await eventually(blobs.archived)

    assert [reply.status for reply in replies[:3]] == [401, 403, 401]
    assert plans[0].body["blockers"] == []
    assert "not a YAML or JSON document" in json.dumps(plans[1].body)
    assert plans[2].body["blockers"]
    places = {
        "log": caplog.text,
        "store": azure.cosmos.documents,
        "archive": await blobs.archived(),
        "topic": await eventually(azure.bus.events),
        "answers": [(reply.body, dict(reply.headers)) for reply in replies],
    }
    secrets = [BACKEND_TOKEN, FETCHED, MANGLED, CONFIGURED]
    secrets += [each["kubeconfigs"][0]["value"] for each in (fetched, mangled)]
    secrets += [part for token in tokens for part in token.split(".")[1:]]
    assert all(places.values())
    assert [name for name, held in places.items() for s in secrets if s in str(held)] == []
