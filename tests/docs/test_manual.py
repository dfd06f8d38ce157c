"""The manual's links, names and length."""

import re

import pytest

from shared.domain.rollout.settings import RolloutSettings
from shared.settings import Settings
from shared.settings.azure import AzureSettings
from shared.settings.signin import SignInSettings
from tests.docs.pages import MANUAL, PAGES, text_of
from tests.support.programs import ROOT

MOST_WORDS = 20_000
SOURCE = ("benchmarks", "functions", "infra", "shared", "tools")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", text_of(target), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{file}#{anchor}"


def test_every_page_that_the_code_names_exists():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*")]
    texts = [text_of(file) for file in files if file.suffix in (".py", ".bicep", ".yaml", ".html")]

    named = set(re.findall(r"(?<![\w/-])docs/(?:\w+/)?[\w-]+\.md", "\n".join(texts)))

    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_every_module_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", text_of("internals/architecture.md"))

    assert [path for path in named if not (ROOT / "shared" / path).exists()] == ["shared/"]


def test_the_readme_leads_to_every_page():
    readme, *pages = MANUAL

    assert [p for p in pages if f"]({p.relative_to(ROOT).as_posix()})" not in text_of(readme)] == []


def test_the_readmes_figures_are_those_that_were_measured():
    figures = re.findall(r"\*\*(\d[^*]*)\*\*", text_of(ROOT / "README.md"))
    measured = text_of("internals/performance.md") + text_of("internals/reliability.md")

    assert figures
    assert [each for each in figures if not re.search(rf"\b{re.escape(each)}\b", measured)] == []


def test_the_manual_stays_short():
    assert sum(len(text_of(page).split()) for page in MANUAL) <= MOST_WORDS


def test_every_setting_and_rollout_member_is_in_the_manual():
    settings, rollouts = text_of("reference/settings.md"), text_of("reference/rollouts.md")
    members = "".join(re.findall(r"^\| (.*?) \|", rollouts, re.M))

    for model in (Settings, SignInSettings, AzureSettings):
        for name, field in model.model_fields.items():
            assert f"`{field.validation_alias or f'POOLWRIGHT_{name.upper()}'}`" in settings
    for field in RolloutSettings.model_fields.values():
        assert f"`{field.alias}`" in members
