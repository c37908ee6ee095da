"""What idle jobs cost the real daemon, on Linux: `python -m bench.jobs`."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.support.outside import outside

COUNTS, SETTLE_S, IDLE_S = (0, 10_000), 10, 65


def cpu_ms(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return {task: int(task.read_text().split()[0]) / 1e6 for task in tasks}


def main():
    with ExitStack() as stack:
        daemons = []
        for count in COUNTS:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            paw = stack.enter_context(outside(root)).start()

            def add(n, paw=paw):
                when = {"cron": f"{n % 60} {n % 24} 29 2 *"}
                job = {"schedule": when, "task_type": "text", "text": f"Job {n}"}
                paw.http.post("/api/cron/jobs", json=job).raise_for_status()

            with ThreadPoolExecutor(4) as pool:
                list(pool.map(add, range(count)))
            paw.kill()
            paw.start().http.get("/api/chats")
            daemons.append(paw.process.pid)
        time.sleep(SETTLE_S)
        before = [cpu_ms(pid) for pid in daemons]
        time.sleep(IDLE_S)
        for count, pid, was in zip(COUNTS, daemons, before, strict=True):
            used = sum(ms - was.get(task, 0) for task, ms in cpu_ms(pid).items())
            rss = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256
            print(f"{count:,} jobs: {used:.1f} ms of CPU in {IDLE_S} s, {rss:.1f} MiB")


if __name__ == "__main__":
    main()
