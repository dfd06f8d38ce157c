"""What ARM promises of every resource."""

import asyncio
import re

import pytest

from tests.support.timing import MINUTE
from tools.simulator import GROUP, SUBSCRIPTION, Fault

pytestmark = pytest.mark.virtual_time

MILLISECONDS = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


async def all_pages(client, path):
    pages = []
    while path:
        body = (await client.get(path)).body
        pages.append([entry["name"] for entry in body["value"]])
        path = body.get("nextLink")
    return pages


async def test_the_status_and_result_urls_follow_an_operation(world, pools):
    pools.cluster.hold()
    reply = await pools.create("web", headers={"Referer": "https://elsewhere.example/"})
    status_url, result_url = reply.headers["Azure-AsyncOperation"], reply.headers["Location"]
    assert status_url.startswith(f"{world.host.url}{pools.cluster.id}/operations/")
    assert result_url == f"{reply.url}/result?api-version=2026-09-01"
    assert reply.headers["Retry-After"] == "5"

    status, result = await world.client.get(status_url), await world.client.get(result_url)
    assert (status.status, status.headers["Retry-After"]) == (200, "5")
    assert (result.status, result.body, result.headers["Location"]) == (202, None, result_url)

    pools.cluster.release()
    operation = await reply.succeeds()
    assert (operation["kind"], operation["resourceId"]) == ("Create", pools.path("web"))
    assert (operation["percentComplete"], operation["waitingFor"]) == (100, None)
    assert re.fullmatch(MILLISECONDS * 2, operation["startTime"] + operation["endTime"])
    result = await world.client.get(result_url)
    assert (result.status, result.body["id"]) == (201, pools.path("web"))


async def test_a_result_is_what_a_synchronous_call_would_have_answered(world, pools):
    async def result_of(reply):
        assert reply.status == 202
        await reply.ended()
        return await world.client.get(reply.headers["Location"])

    pools.add_existing("web")
    assert (await result_of(await pools.scale("web", 3))).status == 200
    pools.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    failure = await result_of(await pools.scale("web", 4))
    assert (failure.status, "No capacity." in failure.error["message"]) == (400, True)
    assert (await result_of(await pools.delete("web"))).status == 204


async def test_what_is_missing_is_404_except_to_a_delete(world, pools):
    missing = await pools.get("web")

    assert (missing.status, missing.error["target"]) == (404, pools.path("web"))
    assert missing.headers["x-ms-error-code"] == missing.error["code"] == "ResourceNotFound"
    assert (await pools.scale("web", 3)).status == 404
    assert (await world.client.get(f"{pools.cluster.id}/operations/none")).status == 404
    assert (await pools.delete("web")).status == 204
    assert (
        await world.client.send("DELETE", f"{pools.cluster.id}x/{pools.collection}/a")
    ).status == 204


async def test_an_etag_guards_a_write_and_does_not_move_with_progress(pools):
    pools.add_existing("web", 2)
    first = (await pools.get("web")).headers["ETag"]
    assert (await pools.get("web")).body["etag"] == first

    reply = await pools.scale("web", 3, headers={"If-Match": first})
    await reply.succeeds()

    second = reply.headers["ETag"]
    assert (await pools.get("web")).headers["ETag"] == second != first
    assert (await pools.scale("web", 4, headers={"If-Match": first})).status == 412
    assert (await pools.delete("web", headers={"If-Match": first})).status == 412
    assert (await pools.scale("web", 4, headers={"If-Match": second.strip('"')})).status == 202


async def test_a_change_made_outside_moves_the_etag(world, pools):
    pools.add_existing("web", 2)
    etag = (await pools.get("web")).headers["ETag"]

    pools.cluster.edit_pool("web", **{pools.size_field: 5})
    await asyncio.sleep(31)

    assert (await pools.scale("web", 3, headers={"If-Match": etag})).status == 412


async def test_preconditions_on_existence(pools):
    must_exist, must_not = {"If-Match": "*"}, {"If-None-Match": "*"}

    assert (await pools.create("web", headers=must_exist)).status == 412
    assert (await pools.scale("web", 3, headers=must_exist)).status == 404
    assert (await pools.delete("web", headers=must_exist)).status == 204
    assert (await pools.create("web", headers=must_not)).status == 201
    assert (await pools.create("web", headers=must_not)).status == 412
    assert (await pools.create("web", headers=must_exist)).status == 200


async def test_a_put_that_requires_the_pool_does_not_bring_it_back(pools):
    pools.add_existing("web")
    pool = (await pools.get("web")).body
    pools.cluster.occupy("web")
    reply = await pools.put("web", headers={"If-Match": pool["etag"]}, **pool["properties"])

    pools.cluster.remove_pool(pools.cluster.pools["web"])

    assert (await reply.fails())["code"] == "ResourceNotFound"
    assert pools.cluster.created == []


async def test_names_match_in_any_case_and_keep_the_latest(world, pools):
    await (await pools.create("Web")).succeeds()
    assert (await world.client.get(pools.path("web").upper())).body["name"] == "Web"

    await (await pools.scale("WEB", 3)).succeeds()
    await asyncio.sleep(MINUTE)

    assert [name for name in await pools.names() if name != "system"] == ["WEB"]
    assert (pools.cluster.created, pools.backend_size("web")) == (["web"], 3)


async def test_system_data_moves_only_with_accepted_writes_to_the_resource(world, pools):
    await (await pools.create("web")).succeeds()
    created = (await pools.get("web")).body["systemData"]
    assert (created["createdBy"], created["createdByType"]) == ("local", "User")

    await asyncio.sleep(MINUTE)
    assert (await pools.scale("web", -1)).status == 400
    assert (await pools.get("web")).body["systemData"] == created

    changed = (await pools.scale("web", 3)).body["systemData"]
    assert changed["createdAt"] == created["createdAt"] < changed["lastModifiedAt"]
    assert "systemData" not in (await world.client.get(pools.cluster.id)).body


async def test_pools_come_in_pages_that_a_deletion_does_not_shift(world, aro):
    world.simulator.aro.page_size = 2
    for name in "abcde":
        aro.add_existing(name)
    first = (await world.client.get(f"{aro.path()}?$top=2")).body

    await (await aro.delete("a")).succeeds()

    assert [pool["name"] for pool in first["value"]] == ["a", "b"]
    assert await all_pages(world.client, first["nextLink"]) == [["c", "d"], ["e"]]


async def test_every_page_of_aks_is_read(world, aks):
    world.simulator.aks.page_size = 2
    for name in "abcd":
        aks.add_existing(name)

    assert await aks.names() == [*"abcd", "system"]


async def test_operations_are_listed_newest_first_and_filtered(world, aks, aro):
    names = []
    aro.cluster.hold()
    for pools, name in ((aks, "a"), (aks, "b"), (aro, "a")):
        reply = await pools.create(name)
        names.append((await (reply.succeeds() if pools is aks else reply.operation()))["name"])
    first, second, third = names

    async def listed(path):
        return await all_pages(world.client, path)

    assert await listed("/operations?$top=2") == [[third, second], [first]]
    assert await listed("/operations?open=true") == [[third]]
    assert await listed("/operations?pool=A&$top=1") == [[third], [first]]
    assert await listed(f"{aks.cluster.id}/operations") == [[second, first]]


async def test_clusters_are_listed_by_scope_even_while_the_backend_is_down(world, pools):
    add = getattr(world, f"add_{pools.provider}")
    for other in (add("near", group="other"), add("far", subscription="second"), pools):
        await world.client.get(other.cluster.id)
    kind, name = pools.cluster.RESOURCE_TYPE, pools.cluster.name
    scopes = {
        f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers/{kind}": [name],
        f"/subscriptions/{SUBSCRIPTION}/providers/{kind}": [name, "near"],
        "/clusters": [name, "near", "far"],
    }

    for world.simulator.down in (False, True):
        for path, names in scopes.items():
            assert await all_pages(world.client, path) == [names]


async def test_a_cluster_patch_changes_tags_only(world, pools):
    change = {"tags": {"a": "1"}, "properties": {"version": {"id": "4.22"}}}

    reply = await world.client.send("PATCH", pools.cluster.id, change)

    assert (reply.status, reply.error["target"]) == (400, "properties.version.id")


async def test_request_ids(world):
    ours = {"x-ms-client-request-id": "mine"}
    asking = ours | {"x-ms-return-client-request-id": "true"}

    quiet = await world.client.get("/health", headers=ours)
    echoed = await world.client.get("/health", headers=asking)
    unrouted = await world.client.get("/nowhere")

    assert "x-ms-client-request-id" not in quiet.headers
    assert echoed.headers["x-ms-client-request-id"] == "mine"
    assert len({reply.headers["x-ms-request-id"] for reply in (quiet, echoed, unrouted)}) == 3


async def test_the_backends_403_is_not_passed_off_as_the_callers(world, pools):
    world.simulator.inject(Fault(status=403))

    assert (await pools.get("web")).status == 502


async def test_operations_are_listed_though_the_backend_now_refuses_us(world, pools):
    operation = await (await pools.create("web")).succeeds()
    world.simulator.inject(Fault(status=403, times=None))
    await asyncio.sleep(MINUTE)

    listed = await world.client.get(f"{pools.cluster.id}/operations")

    assert (listed.status, listed.body["value"][0]["name"]) == (200, operation["name"])


async def test_backends_that_refuse_us_are_not_shown_as_having_no_clusters(world, aks):
    denial = {"code": "AuthorizationFailed", "message": "No role."}
    world.simulator.inject(Fault(status=403, body=denial, times=None))

    reply = await world.client.get("/clusters")

    assert (reply.status, reply.body.get("error")) == (502, denial)


async def test_a_subscription_that_refuses_us_hides_no_other(world, aks):
    world.add_aks("far", subscription="second")
    world.simulator.inject(Fault("GET", "^/subscriptions/second/", status=403, times=None))

    assert await all_pages(world.client, "/clusters") == [["shop"]]


async def test_if_match_sees_a_change_made_outside_a_moment_ago(aks):
    aks.add_existing("web")
    etag = (await aks.get("web")).headers["ETag"]
    aks.cluster.edit_pool("web", tags={"theirs": "1"})

    reply = await aks.patch("web", tags={"ours": "1"}, headers={"If-Match": etag})

    assert reply.status == 412
    assert (await aks.properties("web"))["tags"] == {"theirs": "1"}
