"""A line for each seed that has run, so that a long soak can be stopped and taken up again."""

import json
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.simulation.world import Result


class Journal:
    def __init__(self, path):
        self._path, self._entries = path, {}
        describe = ["git", "describe", "--always", "--dirty"]
        answer = subprocess.run(describe, cwd=Path(__file__).parent, capture_output=True, text=True)
        self._commit = answer.stdout.strip() or "an unknown commit"

    def __enter__(self):
        self._file = self._path.open("a+")
        self._file.seek(0)
        for line in self._file:
            with suppress(json.JSONDecodeError):  # A kill has cut it short, so it runs again.
                entry = json.loads(line)
                self._entries[entry["seed"]] = entry
        return self

    def __exit__(self, *error):
        self._file.close()

    def __contains__(self, seed):
        return seed in self._entries

    def summary(self, seeds):
        """A seed proves only the code that it ran on."""
        commits = Counter(self._entries[seed]["commit"] for seed in seeds if seed in self)
        earlier = ", ".join(f"{count} on {commit}" for commit, count in commits.items())
        return f"Seeds from the journal: {earlier or 'none'}. The rest run on {self._commit}."

    def results(self, seeds):
        for entry in (self._entries[seed] for seed in seeds if seed in self):
            reached, endings = (
                Counter({tuple(key): count for key, count in entry[name]})
                for name in ("reached", "endings")
            )
            yield Result(entry["seed"], entry["broken"], entry["trace"], reached, endings)

    def add(self, result):
        counts = {"reached": list(result.reached.items()), "endings": list(result.endings.items())}
        entry = vars(result) | counts | {"commit": self._commit}
        self._file.write(f"\n{json.dumps(entry)}")
        self._file.flush()
        return result
