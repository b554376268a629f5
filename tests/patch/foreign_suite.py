"""Run installed packages' tests under the patch without thresholds: `foreign_suite.py MODULE...`.

Exit status 1: a test fails only under the patch, or nothing was taken over.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def pytest(folder, *options):
    """Its output, and the tests that have failed and not passed since."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", *options]
    command += ["-m", "not slow", "--continue-on-collection-errors", "--rootdir", folder]
    paths = [str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    child = subprocess.run(
        [*command, "--pyargs", *sys.argv[1:]],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        stdout=subprocess.PIPE,
        text=True,
    )
    if child.returncode not in (0, 1):
        raise SystemExit(f"{child.stdout}\npytest ended with status {child.returncode}")
    record = Path(folder, ".pytest_cache/v/cache/lastfailed")
    return child.stdout, set(json.loads(record.read_text())) if record.exists() else set()


def main():
    with tempfile.TemporaryDirectory() as folder:
        output, failed = pytest(folder, "-p", "eager")
        failed_anyway = pytest(folder, "--last-failed")[1] if failed else set()
    taken, ours = re.search(r"pxops took over (\d+) calls.*", output), failed - failed_anyway
    print(output if ours else f"{taken[0]}\n{output.splitlines()[-1]}")
    print(
        f"{len(failed_anyway)} fail without the patch too; only with it: {sorted(ours) or 'none'}"
    )
    return int(bool(ours) or taken[1] == "0")


if __name__ == "__main__":
    sys.exit(main())
