"""Where the test keeps its files."""

from pathlib import Path

from cloudctl.sandbox.binaries import cache_directory

REPOSITORY = Path(__file__).resolve().parents[2]

# Kept between runs.
CACHE = cache_directory().resolve() / "e2e"
RUNTIME = CACHE / "runtime"  # containerd, runc and the CNI plugins
IMAGE_STORE = CACHE / "images"

# Kept until the next run.
LOGS = CACHE / "logs"

# Removed when the run ends.
WORK = CACHE / "work"
ARCHIVES = WORK / "archives"
RELEASED = WORK / "released"  # the files of the released commit
