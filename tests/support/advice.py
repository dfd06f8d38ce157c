"""Advice, as its caller sees it."""

import json
from urllib.parse import quote

from tests.support.client import eventually

CURRENT = {"osSKU": "AzureLinux"}  # The simulator's default, Ubuntu 22.04, is retiring.


async def ask(client, select=None, **query):
    pairs = query | ({} if select is None else {"select": json.dumps(select)})
    return await client.get("/advice?" + "&".join(f"{k}={quote(str(v))}" for k, v in pairs.items()))


async def advice(client, select=None, *, refresh=False, seconds=None):
    """The first page, once every cluster is read."""
    if refresh:
        await ask(client, select, refresh="true")

    async def completed():
        reply = await ask(client, select, **{"$top": 1000})
        assert reply.status == 200, reply.body
        return reply.body["complete"] and reply.body

    return await eventually(completed, seconds)


def codes(page):
    return [f"{entry['cluster']}/{entry['name']} {entry['code']}" for entry in page["value"]]


def warned(page):
    return {each["object"].rpartition("/")[2]: each["code"] for each in page["warnings"]}


def modernise(cluster):
    """Leaves nothing to say about the System pool that every simulated AKS cluster has."""
    cluster.edit_pool("system", nodeImageVersion=cluster.latest_image(CURRENT), **CURRENT)
