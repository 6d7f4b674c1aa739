"""A script that cleans up when its parent says so or dies.

It leads the process group that all of the sandbox's programs join. Only the parent holds the
other end of its standard input, so the kernel reports the parent's death as end of file.
"""

import os
import shutil
import signal
import sys
import time


def main(directory: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read(1)

    # The leader cannot leave the group, so a child steps outside to outlive it.
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    # A dying program may still add a file.
    for _ in range(20):
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.lexists(directory):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
