"""A request that is planned, and then sent with its plan's digest."""

from dataclasses import dataclass

from tests.support.client import Pools


@dataclass
class Asked:
    pools: Pools
    verb: str  # A method, or an action.
    body: dict | None = None
    name: str = "web"

    async def plan(self):
        reply = await self.send_to_plan()
        assert reply.status == 200, reply.body
        return reply.body

    async def send_to_plan(self, plan=None):
        query = f"{'method' if self.verb.isupper() else 'action'}={self.verb}"
        path, headers = f"{self.pools.path(self.name)}/plan?{query}", _holding(plan)
        return await self.pools.client.send("POST", path, self.body, headers=headers)

    async def send(self, plan, headers=None):
        path, headers = self.pools.path(self.name), _holding(plan) | (headers or {})
        method, path = (self.verb, path) if self.verb.isupper() else ("POST", f"{path}/{self.verb}")
        return await self.pools.client.send(method, path, self.body, headers=headers)


def _holding(plan):
    return {"Poolwright-Plan": plan["digest"]} if plan else {}
