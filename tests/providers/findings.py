"""The codes of findings, from a plan or from an operation's events."""

import re


async def plan(pools, properties, name="web", **members):
    reply = await pools.post(name, "plan?method=PATCH", {"properties": properties, **members})
    assert reply.status == 200, reply.body
    return reply.body


def blockers(planned):
    return [finding["code"] for finding in planned["blockers"]]


def warnings(planned):
    return [finding["code"] for finding in planned["warnings"]]


def warned(operation):
    matches = (re.match(r"Warning (\w+): ", event["message"]) for event in operation["events"])
    return [match[1] for match in matches if match]
