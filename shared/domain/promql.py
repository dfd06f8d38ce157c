"""Names in a PromQL query. Each stands within quotes, where it is escaped and so stays text."""

import json
import re
from collections.abc import Mapping

NAMES = ("cluster", "pool", "source", "target")
PLACEHOLDER = re.compile(r"\{\{\s*(.{0,40}?)\s*\}\}")
# A comment, or a string with the operator that makes it a regular expression.
TOKEN = re.compile(
    r"""\#[^\n]*
    | (?P<matches>[=!]~(?:\s|\#[^\n]*\n)*)?
      (?P<string>"(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*`)""",
    re.VERBOSE,
)


def check_query(query: str) -> str:
    if not query.strip():
        raise ValueError("must not be blank")
    if bare := PLACEHOLDER.search(TOKEN.sub(" ", query)):
        raise ValueError(f'has {bare[0]} outside quotes; write it as in pool="{{{{pool}}}}"')
    for token in TOKEN.finditer(query):
        for placeholder in PLACEHOLDER.finditer(token["string"] or ""):
            if placeholder[1] not in NAMES:
                known = ", ".join(f"{{{{{name}}}}}" for name in NAMES)
                raise ValueError(f"has {placeholder[0]}, which is not one of {known}")
    return query


def filled(query: str, names: Mapping[str, str]) -> str:
    def fill(token: re.Match[str]) -> str:
        string, matches = token["string"], token["matches"] or ""
        if not (string and PLACEHOLDER.search(string)):
            return token[0]
        if string.startswith("`"):  # Which has no escapes.
            string = json.dumps(string[1:-1], ensure_ascii=False)

        def escaped(placeholder: re.Match[str]) -> str:
            name = names[placeholder[1]]
            name = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) if matches else name
            return re.sub(r"""[\\"'\x00-\x1f]""", lambda c: f"\\x{ord(c[0]):02x}", name)

        return matches + PLACEHOLDER.sub(escaped, string)

    return TOKEN.sub(fill, query)
