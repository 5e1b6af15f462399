"""Where the `lcembed` binary and the real data are, and running the binary."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LCEMBED_BIN", ROOT / "target/release/lcembed")).resolve()
DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data"))


def run(*arguments: str | Path, fails: bool = False, **variables: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([BINARY, *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == int(fails) and "panicked" not in result.stderr, result.stderr
    return result
