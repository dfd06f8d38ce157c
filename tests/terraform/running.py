"""Terraform and OpenTofu, with the provider from a local mirror and no registry.

Every case runs under both: under one in `make test`, and under the other in `make slow`.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import programs

HEADER = """
terraform {
  required_providers {
    poolwright = { source = "poolwright/poolwright" }
  }
}
"""
QUICK = 'rollout = { batch_soak_seconds = 0, batch_size = "100%" }'
PROGRAMS = {"terraform": ("terraform", "terraform=1.15"), "tofu": ("opentofu", "opentofu=1.11")}
opentofu_first = pytest.mark.parametrize(
    "program", ["tofu", pytest.param("terraform", marks=pytest.mark.slow)]
)


def resource(label, cluster_id, name, *lines):
    block = "\n".join((f'cluster_id = "{cluster_id}"', f'name = "{name}"', *lines))
    return f'resource "poolwright_node_pool" "{label}" {{\n{block}\n}}\n'


def importing(label, id):
    return f'import {{\n to = poolwright_node_pool.{label}\n id = "{id}"\n}}\n'


def ignoring(names):
    return f"lifecycle {{ ignore_changes = {names} }}"


@dataclass
class Ran:
    code: int
    messages: list

    def said(self, severity):
        found = (each["diagnostic"] for each in self.messages if each["type"] == "diagnostic")
        return [f"{d['summary']}. {d.get('detail')}" for d in found if d["severity"] == severity]

    @property
    def actions(self):
        return [m["change"]["action"] for m in self.messages if m["type"] == "planned_change"]

    def complaint(self):
        assert self.code == 1, self.messages
        return "\n".join(self.said("error"))


class Terraform:
    def __init__(self, program, folder, environment):
        self.folder, self.environment = folder, environment
        self.program = programs.conda(*PROGRAMS[program]) / "bin" / program

    async def restart(self, world, **settings):
        await world.start(**settings)
        self.environment["POOLWRIGHT_URL"] = world.host.url

    def write(self, text):
        (self.folder / "main.tf").write_text(HEADER + text)

    def declare(self, cluster_id, name, *lines, beside=""):
        self.write(resource("it", cluster_id, name, *lines) + beside)

    async def adopt(self, pools, name, *lines):
        self.declare(pools.cluster.id, name, *lines, beside=importing("it", pools.path(name)))
        return await self.apply()

    async def start(self, command, *words):
        return await asyncio.create_subprocess_exec(
            *(self.program, command, "-json", "-input=false", *words),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    async def ended(self, process):
        out, _ = await process.communicate()
        return Ran(process.returncode, [json.loads(line) for line in out.splitlines()])

    async def run(self, *words):
        return await self.ended(await self.start(*words))

    async def try_apply(self):
        return await self.run("apply", "-auto-approve")

    async def apply(self):
        ran = await self.try_apply()
        assert ran.code == 0, ran.said("error")
        return ran

    async def settles(self):
        """An apply, after which a plan has no changes."""
        ran = await self.apply()
        await self.has_no_changes()
        return ran

    async def has_no_changes(self):
        ran = await self.run("plan", "-detailed-exitcode")
        assert ran.code == 0, ran.messages

    async def interrupt(self, process):
        os.killpg(process.pid, signal.SIGINT)  # As Ctrl-C, which reaches the provider too.
        return await asyncio.wait_for(self.ended(process), 30)

    @property
    def instance(self):
        state = json.loads((self.folder / "terraform.tfstate").read_text())
        ours = [each for each in state["resources"] if each["type"] == "poolwright_node_pool"]
        return ours[0]["instances"][0] if ours and ours[0]["instances"] else None


@pytest.fixture(scope="session")
def mirror(tmp_path_factory):
    """A home folder, in whose default mirror the provider is installed."""
    home = tmp_path_factory.mktemp("home")
    install = [sys.executable, "-m", "tools.cli", "terraform", "install"]
    subprocess.run(install, cwd=programs.ROOT, env={"HOME": str(home)}, check=True)
    (home / "tofurc").write_text(
        f"provider_installation {{\n"
        f' filesystem_mirror {{ path = "{home}/.terraform.d/plugins" }}\n}}'
    )
    return home


@pytest.fixture(params=["terraform", pytest.param("tofu", marks=pytest.mark.slow)])
def program(request):
    return request.param


@pytest.fixture
async def tf(program, world, mirror, tmp_path):
    (folder := tmp_path / "code").mkdir()
    environment = {
        "HOME": str(mirror),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(programs.ROOT),  # This checkout, if several share an environment.
        "TF_CLI_CONFIG_FILE": str(mirror / "tofurc"),
        "CHECKPOINT_DISABLE": "1",
        "POOLWRIGHT_URL": world.host.url,
    }
    tf = Terraform(program, folder, environment)
    tf.write("")
    assert (ran := await tf.run("init")).code == 0, ran.messages
    return tf
