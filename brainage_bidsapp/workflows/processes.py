"""Jobs in processes of their own, so that a crash or a kill takes only its own job."""

import errno
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import NoReturn, TypeVar

_Job = TypeVar("_Job")
_OS_ERROR_BASE = 100


def run_each(
    work: Callable[[_Job], None],
    jobs: Iterable[_Job],
    *,
    processes: int,
    preload: Sequence[str],
    finished: Callable[[_Job, str | None], _Job | None],
) -> None:
    """Jobs are drawn only as processes become free. A child's ``OSError`` ends the whole run.

    ``finished`` learns how the process died, if it did, and may return a job to follow.
    """
    # The server imports the heavy modules once, and only if there is a job.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(preload))
    waiting = iter(jobs)
    further: deque[_Job] = deque()
    running: dict[int, tuple[BaseProcess, _Job]] = {}
    try:
        while True:
            while len(running) < processes:
                job = further.popleft() if further else next(waiting, None)
                if job is None:
                    break
                child = context.Process(target=_in_child, args=(work, job))
                child.start()
                running[child.sentinel] = child, job
            if not running:
                return
            ready = wait(list(running))
            for sentinel in [sentinel for sentinel in running if sentinel in ready]:
                process, job = running.pop(sentinel)
                if (following := finished(job, _cause_of_death(process))) is not None:
                    further.append(following)
    finally:
        for process, _ in running.values():
            process.kill()
            process.join()


def _in_child(work: Callable[[_Job], None], job: _Job) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for everyone
    try:
        work(job)
    except OSError as error:
        exit_for(error)


def exit_for(error: OSError) -> NoReturn:
    """End this child at once, telling the parent that a write has failed."""
    os._exit(_OS_ERROR_BASE + (error.errno or errno.EIO))


def _cause_of_death(process: BaseProcess) -> str | None:
    process.join()
    code = process.exitcode
    process.close()
    if not code:
        return None
    if code == -signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    if code < 0:
        return f"crashed ({signal.strsignal(-code)})"
    if _OS_ERROR_BASE < code < 255:
        number = code - _OS_ERROR_BASE
        raise OSError(number, f"{os.strerror(number)}, in the output or working folder")
    return f"ended with exit code {code}"
