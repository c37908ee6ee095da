"""The CPU and memory of a process tree, read from /proc."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path


def proc_stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat, from the state onwards."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def process_tree(root: int) -> list[int]:
    children = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            children[int(proc_stat(pid)[1])].append(pid)
    tree = [root]
    for pid in tree:
        tree.extend(children[pid])
    return tree


def cpu_seconds(root: int) -> float:
    """CPU used by a process tree, counting children that have been waited for."""
    total = 0.0
    for pid in process_tree(root):
        with suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # the id clock_getcpuclockid(3) gives
            total += sum(map(int, proc_stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
    return total


def memory_mib(root: int, kind: str = "Rss") -> float:
    total = 0
    for pid in process_tree(root):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:"))
    return total / 1024


def alive(pid: int) -> bool:
    with suppress(OSError):
        return proc_stat(pid)[0] != "Z"
    return False


def name_of(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return ""
