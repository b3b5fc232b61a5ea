"""Kills training at random moments, restarts it each time, and compares with an unbroken run.

    .env/peers/bin/python tests/soak/kill_and_resume.py [--kills 100] [--ranks 1 2] [--seed 0]

A run that gets to its end is compared bit for bit, and a new one takes the remaining kills.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from jobs import Job, command
from outcomes import CHECKPOINT, differences, four_phases, progress_of
from support import PHASE_KINDS, write_image_folders

# The first line that a run prints, whether it is new, resumed or complete.
FIRST_LINE = "^model: "
EPOCHS_A_PHASE = 2
START_UP_SHARE = 0.1
# These starts save only when an epoch ends, so a resume has to repeat steps and drop their rows.
RARE_SAVES_SHARE = 0.25
# Of an unbroken run's time. It has to fit an epoch's validation, or no run would ever end.
LONGEST_LIFE = 0.2


class Soak:
    def __init__(self, folder: Path, images: Path, ranks: int, seed: int) -> None:
        self.folder, self.images, self.ranks = folder, images, ranks
        self.random = random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.output = folder / "broken" / "run"
        with self.start("unbroken") as job:
            began = time.monotonic()
            job.wait_for(FIRST_LINE)
            self.start_up_s = time.monotonic() - began
            job.finish()
            self.training_s = time.monotonic() - began - self.start_up_s

    def start(self, name: str, every_s: int = 0, hold_at: str | None = None) -> Job:
        recipe = four_phases(self.images, EPOCHS_A_PHASE, checkpoint_every_s=every_s)
        return Job(command(self.folder / name, recipe, "--nproc", self.ranks), hold_at)

    def partial_files(self) -> set[tuple[str, int]]:
        return {(path.name, path.stat().st_mtime_ns) for path in self.output.rglob("*.partial")}

    def phase(self) -> int:
        return progress_of(self.output)["phase"] if (self.output / CHECKPOINT).exists() else 0

    def kill_once(self) -> None:
        left_earlier = self.partial_files()
        every_s = 600 if self.random.random() < RARE_SAVES_SHARE else 0
        with self.start("broken", every_s, hold_at=FIRST_LINE) as job:
            victims = {"every process": None}
            life_s = self.start_up_s
            if self.random.random() >= START_UP_SHARE:
                job.wait_for(FIRST_LINE)
                life_s = LONGEST_LIFE * self.training_s
                if self.ranks > 1:
                    victims["the supervisor"] = job.process.pid
                    victims |= {f"rank {rank}": job.rank(rank) for rank in range(self.ranks)}
            job.release()
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.process.wait(self.random.uniform(0, life_s))
            victim = self.random.choice(list(victims))
            if victims[victim] is None:
                job.signal_all(signal.SIGKILL)
            elif victims[victim] in job.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victims[victim], signal.SIGKILL)
            printed = job.finish(None)
        if job.process.returncode not in (0, -signal.SIGKILL) and "SIGKILL" not in printed:
            sys.exit(f"a start failed of its own accord:\n{printed}")
        if self.phase() == len(PHASE_KINDS):
            return

        self.counts["kills"] += 1
        self.counts[f"victim: {victim}"] += 1
        place = PHASE_KINDS[self.phase()] if "ranks: " in printed else "start-up"
        self.counts[f"during {place}"] += 1
        written = {name for name, _ in self.partial_files() - left_earlier}
        if written:
            is_checkpoint = any(name.startswith("checkpoint") for name in written)
            self.counts[f"while writing a {'checkpoint' if is_checkpoint else 'model'}"] += 1

    def finish_and_compare(self) -> None:
        with self.start("broken") as job:
            job.finish()
        if found := differences(self.output, self.folder / "unbroken" / "run"):
            sys.exit(f"{self.output} differs from the unbroken run in {len(found)}: {found[:10]}")
        self.counts["runs that ended bit for bit the same"] += 1
        shutil.rmtree(self.output)

    def run(self, kills: int) -> None:
        while self.counts["kills"] < kills:
            while self.counts["kills"] < kills and self.phase() < len(PHASE_KINDS):
                self.kill_once()
            self.finish_and_compare()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100, help="for each number of ranks")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    # It stays if the soak fails.
    folder = Path(tempfile.mkdtemp(prefix="qat-soak-"))
    images = write_image_folders(folder / "images")
    for ranks in arguments.ranks:
        soak = Soak(folder / str(ranks), images, ranks, arguments.seed)
        soak.run(arguments.kills)
        print(f"ranks: {ranks}")
        for what, count in sorted(soak.counts.items()):
            print(f"{count:6}  {what}", flush=True)
        places = [f"during {kind}" for kind in PHASE_KINDS] + ["while writing a checkpoint"]
        if missed := [place for place in places if not soak.counts[place]]:
            sys.exit(f"no kill fell {' or '.join(missed)}. Raise --kills")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
