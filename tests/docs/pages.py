"""The manual's pages, and the examples in them."""

import re

from tests.support.programs import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def examples(page, fences):
    """Each one's language and code."""
    return re.findall(rf"^```({fences})\n(.*?)^```", text_of(page), re.S | re.M)
