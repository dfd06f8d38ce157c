"""What Azure is retiring. No API gives these successors, nor most of these dates.

Sources, on github.com/MicrosoftDocs, as of `AS_OF`:

    azure-compute-docs  articles/virtual-machines/sizes/lifecycle/
                          retirements-and-capacity-restrictions.md
                          retirement/retired-sizes-modernization-guide.md
    azure-aks-docs      articles/aks/upgrade-os-version.md
"""

import re
from dataclasses import dataclass
from datetime import date

AS_OF = date(2026, 9, 24)


@dataclass(frozen=True, slots=True)
class Series:
    """Each pattern is of a size's name, in lower case and without `standard_`. N is a number."""

    due: date
    sizes: str
    successors: str = ""

    def is_followed_by(self, size: str) -> bool:
        return _is_like(self.successors, size)


@dataclass(frozen=True, slots=True)
class System:
    due: date  # Of its last security patch.
    title: str
    images: str  # A pattern of how its node images' names start.
    successor: str  # An `osSKU`.
    successor_from: tuple[int, int]  # The first Kubernetes version that has it.
    successor_has_fips: bool


SERIES = (
    Series(date(2025, 9, 30), "ncNr?s_v3"),
    Series(date(2026, 6, 30), "dcNs?_v2"),
    Series(date(2026, 9, 1), "[de]cNad?s_cc_v5"),
    Series(date(2026, 9, 30), "nvNs_v3|nvNas_v4"),
    Series(date(2027, 3, 31), "m192id?m?s_v2"),
    Series(date(2027, 5, 31), "hbN(-N)?rs_v2", "hbNrs_v[345]|hxNrs"),
    Series(date(2027, 5, 31), "hcN(-N)?rs|npNs"),
    Series(date(2028, 5, 1), "ds?N(-N)?(_v2)?(_promo)?", "dNa?d?s_v[56]|dNad?s_v7"),
    Series(date(2028, 5, 1), "lNs", "lNa?s_v[34]"),
    Series(date(2028, 11, 15), "aNm?_v2", "bNa?s_v2|[de]Na?d?s_v[56]"),
    Series(date(2028, 11, 15), "bN[lm]?s", "bNa?s_v2|dNa?ld?s_v[56]"),
    Series(date(2028, 11, 15), "fNs?|fNs_v2", "dNa?ld?s_v6|fNals_v6|dNl?d?s_v5"),
    Series(date(2028, 11, 15), "gs?N(-N)?|lNs_v2", "lNa?s_v[34]"),
    Series(date(2029, 10, 31), "dcNd?s_v3"),
    Series(date(2029, 11, 15), "dNs?_v3", "dNa?d?s_v[567]"),  # In the public cloud only.
    Series(date(2029, 11, 15), "eN(-N)?s?_v3", "eNa?d?s_v[567]"),  # Likewise.
)
SYSTEMS = (
    System(
        date(2025, 11, 30),
        "Azure Linux 2.0",
        "AKS(AzureLinux|CBLMariner)-V2",
        successor="AzureLinux3",
        successor_from=(1, 28),
        successor_has_fips=True,
    ),
    System(
        date(2027, 3, 17),
        "Ubuntu 20.04",
        "AKSUbuntu-2004",
        successor="Ubuntu2404",
        successor_from=(1, 32),
        successor_has_fips=False,
    ),
    System(
        date(2027, 6, 30),
        "Ubuntu 22.04",
        "AKSUbuntu-2204",
        successor="Ubuntu2404",
        successor_from=(1, 32),
        successor_has_fips=False,
    ),
)


def series_of(size: str) -> Series | None:
    return next((series for series in SERIES if _is_like(series.sizes, size)), None)


def system_of(image: str) -> System | None:
    return next((each for each in SYSTEMS if re.match(each.images, image, re.IGNORECASE)), None)


def _is_like(pattern: str, size: str) -> bool:
    digits = pattern.replace("N", "[0-9]+")
    return bool(pattern and re.fullmatch(f"standard_({digits})", size.lower()))
