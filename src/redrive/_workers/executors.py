"""Executors choose where services run: here or on a Ray cluster. None relies on a shared disk."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Protocol, TypeVar

from redrive._workers.service import Service, serve
from redrive.engine.processes.interpreters import usable_processors
from redrive.store.errors import RedriveError

K = TypeVar("K")
# What a cluster does not get of the project's folder, besides what .gitignore names.
_NOT_SENT = [".git", ".venv", "venv", ".redrive", "*.redrive", "__pycache__", "node_modules"]


class Executor(Protocol):
    """Runs requests to services concurrently, and gives a future for each."""

    # How many requests it works on at once.
    slots: int

    def submit(self, service: Service, request: Any) -> "Future[Any]": ...

    def close(self) -> None: ...


def executor_for(jobs: int | None, ray: str | None) -> contextlib.closing[Executor]:
    return contextlib.closing(OnRay(ray, jobs) if ray else Local(jobs))


def as_they_end(
    executor: Executor, work: Iterable[tuple[K, Service, Any]]
) -> Iterator[tuple[K, "Future[Any]"]]:
    """Yields each key and future as it ends. Takes work only when there is room, so the rest may change."""
    running: dict[Future[Any], K] = {}
    left = iter(work)
    while True:
        while len(running) < executor.slots and (piece := next(left, None)):
            running[executor.submit(*piece[1:])] = piece[0]
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


class Local:
    """An executor that runs services on this machine."""

    def __init__(self, jobs: int | None) -> None:
        self.slots = jobs or usable_processors()
        self._threads = ThreadPoolExecutor(self.slots)

    def submit(self, service: Service, request: Any) -> "Future[Any]":
        return self._threads.submit(serve, service, request)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def _serve_on_ray(service: Service, request: Any) -> Any:
    """Returns an error instead of raising it, since Ray would wrap it in a class of its own."""
    try:
        return serve(service, request, is_in_copy=True)
    except RedriveError as error:
        return error


class OnRay:
    """An executor that runs services on a Ray cluster.

    Work whose worker dies is done again elsewhere, which is safe since none of it makes a write.
    """

    def __init__(self, address: str, jobs: int | None) -> None:
        # Or a driver started by `uv run` has each worker build the project's environment anew.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        try:
            import ray
        except ImportError:
            raise RedriveError("--ray needs Ray: pip install 'redrive[ray]'.") from None
        self._ray: Any = ray
        self._address, self._folder = address, ""
        self._task: Any = None
        self._jobs, self.slots = jobs, jobs or 1
        self._threads = ThreadPoolExecutor(1024)
        self._connected = contextlib.ExitStack()

    def _connect(self, folder: str) -> None:
        project = {"working_dir": folder, "excludes": _NOT_SENT}
        # Ray prints its news of a lost worker there, where a report in JSON is to go.
        self._connected.enter_context(contextlib.redirect_stdout(sys.stderr))
        try:
            self._ray.init(
                self._address, runtime_env=project, logging_level=logging.ERROR, log_to_driver=False
            )
        except Exception as error:
            raise RedriveError(f"The Ray cluster at {self._address} cannot be used: {error}") from None
        self._folder, self._task = folder, self._ray.remote(max_retries=5)(_serve_on_ray)
        self.slots = self._jobs or max(int(self._ray.cluster_resources().get("CPU", 1)), 1)

    def submit(self, service: Service, request: Any) -> "Future[Any]":
        if self._task is None:
            self._connect(service.folder)
        if service.folder != self._folder:
            raise RedriveError(
                f"With --ray all runs must be of one project, not {self._folder} and {service.folder}."
            )
        return self._threads.submit(self._answer, self._task.remote(service, request))

    def _answer(self, reference: Any) -> Any:
        try:
            answer = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise RedriveError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
        if isinstance(answer, RedriveError):
            raise answer
        return answer

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._connected:
            self._ray.shutdown()
