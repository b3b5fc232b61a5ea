"""Builds the CPU image without Docker, and runs the demo in it as a user that it does not know.

Each stage of docker/cpu.Dockerfile starts from a debootstrap tree, and its commands run under
chroot. Takes root, debootstrap and unshare.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUITE = "bookworm"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UNKNOWN_USER = "54321:54321"

# Runs in mount and process namespaces of its own, so no mount or process outlives the command.
ENTER_TREE = """
set -eu
tree=$1
shift
mount -t proc proc "$tree/proc"
mount --rbind /sys "$tree/sys"
mount --rbind /dev "$tree/dev"
mount -t tmpfs -o size=64m shm "$tree/dev/shm"
while [ "$1" != -- ]; do
  mount --bind "$1" "$tree$2"
  shift 2
done
shift
exec "$@"
"""


@dataclass
class Stage:
    tree: Path
    environment: dict[str, str] = field(default_factory=lambda: {"PATH": DEFAULT_PATH})
    workdir: str = "/"
    user: str = "0:0"
    entrypoint: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        return self.tree / Path(self.workdir, name).relative_to("/")

    def run(self, command: list[str], binds: list[str], variables: list[str]) -> None:
        """Takes binds as HOST:INSIDE and variables as NAME=VALUE, as `docker run` does."""
        print(f"replay: as {self.user}: {shlex.join(command)}", flush=True)
        mounts = []
        for bind in ["/etc/hosts:/etc/hosts", "/etc/resolv.conf:/etc/resolv.conf", *binds]:
            host, inside = bind.split(":")
            if Path(host).is_dir():
                self.path(inside).mkdir(parents=True, exist_ok=True)
            else:
                self.path(inside).parent.mkdir(parents=True, exist_ok=True)
                self.path(inside).touch()
            mounts += [host, inside]
        environment = [f"{name}={value}" for name, value in self.environment.items()]
        if "HOME" not in self.environment:
            environment.append("HOME=/root")
        enter = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", ENTER_TREE, "sh"]
        chroot = ["chroot", f"--userspec={self.user}", "--groups=", str(self.tree)]
        env = ["env", "-i", f"--chdir={self.workdir}", *environment, *variables]
        subprocess.run([*enter, self.tree, *mounts, "--", *chroot, *env, *command], check=True)


def copy(source: Path, target: Path) -> None:
    """Like COPY: of a folder, the contents."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--no-target-directory", source, target], check=True)


def make_base(base: Path) -> None:
    if base.exists():
        return
    partial = base.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    mirror = [os.environ["DEBIAN_MIRROR"]] if "DEBIAN_MIRROR" in os.environ else []
    # Its mounts stay in the namespace, even if it is interrupted.
    subprocess.run(
        ["unshare", "--mount", "debootstrap", "--variant=minbase", SUITE, partial, *mirror],
        check=True,
    )
    partial.rename(base)


def make_context(context: Path) -> None:
    """Relies on .dockerignore listing what to keep."""
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            copy(ROOT / line[1:], context / line[1:])


def build_image(folder: Path, binds: list[str], variables: list[str]) -> Stage:
    """Follows the Dockerfile, and stops at any instruction that it does not know."""
    stages: dict[str, Stage] = {}
    for line in (ROOT / "docker/cpu.Dockerfile").read_text().splitlines():
        match shlex.split(line, comments=True):
            case [] | ["ARG", _] | ["CMD", *_]:
                pass
            case ["FROM", "${BASE_IMAGE}", *alias]:
                name = alias[1] if alias else "image"
                stage = stages[name] = Stage(folder / "stages" / name)
                copy(folder / "base", stage.tree)
            case ["WORKDIR", workdir]:
                stage.workdir = workdir
                stage.path(".").mkdir(parents=True, exist_ok=True)
            case ["COPY", option, source, target] if option.startswith("--from="):
                copy(stages[option.removeprefix("--from=")].path(source), stage.path(target))
            case ["COPY", source, target]:
                copy(folder / "stages/context" / source, stage.path(target))
            case ["RUN", *_]:
                stage.run(["sh", "-c", line.removeprefix("RUN ")], binds, variables)
            case ["ENV", *pairs]:
                for pair in pairs:
                    variable, _, value = pair.partition("=")
                    stage.environment[variable] = value
            case ["USER", user]:
                stage.user = user
            case ["ENTRYPOINT", *_]:
                stage.entrypoint = json.loads(line.removeprefix("ENTRYPOINT "))
            case _:
                sys.exit(f"replay: cannot follow this line of the Dockerfile: {line}")
    return stages["image"]


def try_image(image: Stage) -> None:
    image.run([*image.entrypoint, "--help"], [], [])
    image.user = UNKNOWN_USER
    demo = [*image.entrypoint, "configs/demo.yaml"]
    image.run(demo, [], [])
    mpirun = ["mpirun", "-np", "2", "--oversubscribe", "--bind-to", "none"]
    brief = ["--set", "phases=[{kind: float, steps: 3}, {kind: qat, steps: 3}]"]
    image.run([*mpirun, *demo, *brief, "--output", "runs/mpirun"], [], [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets base/, kept for next time, and stages/")
    parser.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="HOST:INSIDE",
        help="a cache or file for the RUN steps",
    )
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable for the RUN steps",
    )
    args = parser.parse_args()
    if os.geteuid() != 0 or not (shutil.which("debootstrap") and shutil.which("unshare")):
        parser.error("this takes root, debootstrap and unshare")
    for bind in args.bind:
        host, _, inside = bind.partition(":")
        if not Path(host).exists() or not inside.startswith("/") or ":" in inside:
            parser.error(f"--bind {bind}: HOST must exist, and INSIDE be an absolute path")

    folder = args.folder.resolve()
    marker = folder / ".replay"
    if folder.exists() and any(folder.iterdir()) and not marker.exists():
        parser.error(f"{folder} holds other files. Name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    shutil.rmtree(folder / "stages", ignore_errors=True)
    try:
        make_base(folder / "base")
        make_context(folder / "stages/context")
        try_image(build_image(folder, args.bind, args.env))
    except subprocess.CalledProcessError as error:
        sys.exit(f"replay: the last command failed with exit code {error.returncode}")
    print(f"replay: passed. The image's files are in {folder / 'stages/image'}")


if __name__ == "__main__":
    main()
