"""Interrupting a blocking call, as the user's Ctrl-C does."""

import signal
import threading
import time
from contextlib import contextmanager

from rig_nb.runtime import tasks


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def landed():
    until(lambda: not tasks.landing)


@contextmanager
def interrupted_when(condition):
    """Gives a list that gains the KeyboardInterrupt, if `condition` comes true before the block ends."""
    caught, over = [], threading.Event()

    def watch():
        while not over.wait(0.002):
            if condition():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                break

    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        try:
            yield caught
        finally:
            over.set()
            watcher.join()
    except KeyboardInterrupt as interrupt:
        caught.append(interrupt)
