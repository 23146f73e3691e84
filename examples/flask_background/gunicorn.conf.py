"""Starts the scheduler in each worker after the fork, so that it works with --preload too."""

from contextlib import ExitStack

stack = ExitStack()


def post_worker_init(worker):
    from app import running_jobs

    stack.enter_context(running_jobs())


def worker_exit(server, worker):
    stack.close()
