"""The `sh` and `python` examples of each page that needs no deployment run as written."""

import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

from shared.domain.operation.outcomes import WaitCode
from shared.domain.rollout.settings import RolloutSettings
from shared.settings import Settings
from shared.settings.azure import AzureSettings
from shared.settings.signin import SignInSettings
from tests.support.process import running
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [
    f"docs/{page}.md" for page in ("api", "capacity", "cli", "instances", "rollouts", "workloads")
]
SHELL = ["bash", "-euc"]
RUN_WITH = {"sh": SHELL, "bash": SHELL, "python": [sys.executable, "-c"]}


@pytest.mark.parametrize(
    ("page", "fences", "options"),
    [
        *((page, "sh|python", ()) for page in ("README.md", *RUNNABLE)),
        ("README.md", "bash", ("--fleet", 6)),
    ],
)
async def test_the_examples_run_against_a_bare_local_host(page, fences, options, tmp_path):
    examples = re.findall(rf"^```({fences})\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert examples

    async with running("serve", "--data", tmp_path / "data", *options, poll_seconds=0.1) as host:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for language, code in examples:
            process = await asyncio.create_subprocess_exec(
                *RUN_WITH[language],
                code.replace("http://127.0.0.1:7071", host.url),
                cwd=tmp_path,
                env={"PATH": path, "POOLWRIGHT_URL": host.url},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            output, _ = await process.communicate()
            assert process.returncode == 0, f"{code}\n{output.decode()}"
        assert host.records("accepted")
        assert host.records("fault") == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{file}#{anchor}"


def test_the_runbook_says_what_to_do_about_every_wait():
    runbook = (ROOT / "docs/runbook.md").read_text()

    assert [code for code in WaitCode if f"\n| `{code}` |" not in runbook] == []


def test_every_setting_and_rollout_member_is_in_the_manual():
    settings, rollouts = ((ROOT / f"docs/{n}.md").read_text() for n in ("settings", "rollouts"))

    for model in (Settings, SignInSettings, AzureSettings):
        for name, field in model.model_fields.items():
            assert f"`{field.validation_alias or f'POOLWRIGHT_{name.upper()}'}`" in settings
    for field in RolloutSettings.model_fields.values():
        assert f"| `{field.alias}` |" in rollouts
