"""The warnings and errors of one call, which Terraform prints under the resource."""

from dataclasses import dataclass, field

from tools.cli.documents import Json
from tools.cli.terminal import plain


@dataclass(frozen=True)
class Diagnostic:
    is_error: bool
    summary: str
    detail: str
    attribute: str | None = None


@dataclass
class Diagnostics:
    found: list[Diagnostic] = field(default_factory=list)

    def warn(self, summary: str, detail: str) -> None:
        self._add(False, summary, detail)

    def fail(self, summary: str, detail: str, attribute: str | None = None) -> None:
        self._add(True, summary, detail, attribute)

    def add_findings(self, name: str, plan: Json) -> None:
        """Terraform folds warnings of one summary into one, so each summary names its object."""
        for is_error, findings in ((True, plan["blockers"]), (False, plan["warnings"])):
            for each in findings:
                self._add(is_error, f"{name}: {each['code']} ({each['object']})", each["message"])

    def _add(self, is_error: bool, summary: str, detail: str, attribute: str | None = None) -> None:
        diagnostic = Diagnostic(is_error, plain(summary).plain, plain(detail).plain, attribute)
        if diagnostic not in self.found:
            self.found.append(diagnostic)
