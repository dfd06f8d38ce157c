"""The entries of `POOLWRIGHT_ENDPOINTS`. A wrong one disables only itself, and is never quoted."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, SecretStr, model_validator

from shared.domain.gate.definition import NAME
from shared.domain.gate.policies import Scope
from shared.domain.model import Json, Model
from shared.loopback import is_loopback
from shared.settings import UNRESOLVED, VAULT_REFERENCE, Broken, cause_of

SETTING = "POOLWRIGHT_ENDPOINTS"


def _word(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.strip().lower().startswith(VAULT_REFERENCE):
        raise ValueError(
            f"{UNRESOLVED}. A reference must be a whole setting: see docs/reference/gates.md"
        )
    if not re.fullmatch(r"[!-~]+", value.strip()):
        raise ValueError("must be ASCII with no spaces, and not empty")
    return value.strip()


def _private_url(secret: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(secret.get_secret_value())
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Its message would quote the URL.
        is_url = False
    if not is_url or "\\" in parts.netloc:
        raise ValueError("must be an https URL")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("must be https, unless it is on loopback")
    return secret


Secret = Annotated[SecretStr, BeforeValidator(_word)]


class EndpointSetting(Model):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    url: Annotated[Secret, AfterValidator(_private_url)]
    token: Secret | None = None
    audience: Annotated[str, BeforeValidator(_word)] | None = None
    scope: Scope | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_other_settings(cls, entry: object) -> object:
        """Azure resolves a Key Vault reference only where it is the whole of a setting."""
        if not isinstance(entry, dict):
            raise ValueError('must be an object such as {"url": "https://..."}')
        entry = dict(entry)
        for member in ("url", "token"):
            if (name := entry.pop(f"{member}Setting", None)) is not None:
                if member in entry or not os.environ.get(str(name)):
                    raise ValueError(
                        f"{member}Setting must name a setting that is made, in place of {member}"
                    )
                entry[member] = os.environ[str(name)]
        return entry

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        has_user = "@" in urlsplit(self.url.get_secret_value()).netloc
        if sum(map(bool, (self.token, self.audience, has_user))) > 1:
            raise ValueError("takes only one of token, audience and a user in its URL")
        return self


def read_endpoints(entries: Mapping[str, Json]) -> dict[str, EndpointSetting | Broken]:
    found = dict[str, EndpointSetting | Broken]()
    for number, (name, entry) in enumerate(entries.items(), 1):
        if not re.fullmatch(NAME, name):
            cause = f"the name of entry {number} must be up to 63 letters, digits or . _ -"
            found[f"#{number}"] = Broken(SETTING, cause)
            continue
        try:
            found[name] = EndpointSetting.model_validate(entry)
        except ValueError as error:
            found[name] = Broken(SETTING, f"{name}: {cause_of(error)}")
    return found
