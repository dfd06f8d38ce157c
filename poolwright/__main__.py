"""The `poolwright` command."""

import sys
from pathlib import Path


def main() -> None:
    here = Path(__file__).parent
    code = here if (here / "function_app.py").exists() else here.parent  # A wheel, or a checkout.
    # First, so that a user's own `tools`, `shared` or `functions` does not stand in for ours.
    sys.path.insert(0, str(code))
    from tools.cli.main import main as command_line

    command_line()


if __name__ == "__main__":
    main()
