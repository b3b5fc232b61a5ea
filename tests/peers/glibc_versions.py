"""Prints the newest glibc that any file in a folder asks for, and fails if that is above 2.28."""

import os
import re
import subprocess
import sys
from pathlib import Path

ENVIRONMENTS = Path(os.environ.get("QAT_ENV_DIR", Path(__file__).resolve().parents[2] / ".env"))
# These stand for a release without naming it.
FEATURES = {"ABI_DT_RELR": "2.36", "ABI_GNU2_TLS": "2.42", "ABI_DT_X86_64_PLT": "2.42"}


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def newest_glibc(folder):
    files = [p for p in folder.rglob("*") if p.is_file() and not p.is_symlink() and is_elf(p)]
    objdump = next(ENVIRONMENTS.glob("c*/bin/x86_64-conda-linux-gnu-objdump"))
    headers = subprocess.check_output([objdump, "--private-headers", *files], text=True)
    names = set(re.findall(r" GLIBC_(\S+)$", headers, re.MULTILINE))
    return max(tuple(map(int, FEATURES.get(name, name).split("."))) for name in names)


if __name__ == "__main__":
    newest = newest_glibc(Path(sys.argv[1]))
    print("glibc", ".".join(map(str, newest)))
    sys.exit(newest > (2, 28))
