"""One process of the service, from its port to its stores."""

import logging
import os
from collections.abc import Collection
from contextlib import ExitStack, closing
from typing import Self

import filelock
import uvicorn

from feditd.config import Site
from feditd.detector.model.model import Model
from feditd.errors import InputError
from feditd.listening import join_address, listen
from feditd.service.app import ROLES, build_app
from feditd.service.monitoring.collectors import measuring
from feditd.service.runtime import Runtime, Stores

log = logging.getLogger(__name__)


class Server:
    def __init__(
        self, site: Site, stores: Stores, model: Model, host: str, port: int, roles: Collection[str] = ROLES
    ) -> None:
        """Open everything, so that what is wrong with the set-up shows at once. Port 0 picks a free one."""
        with ExitStack() as stack:
            self._socket = stack.enter_context(listen(host, port))
            stores.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                if not stores.kafka:
                    stack.enter_context(filelock.FileLock(stores.data / "lock", timeout=0, thread_local=False))
            except filelock.Timeout:
                raise InputError("another feditd is serving from this folder", stores.data) from None
            self.runtime = stack.enter_context(closing(Runtime(site, stores)))
            if "api" in roles:
                stack.enter_context(measuring(self.runtime))
            # The access log would hold what people searched for, and who they are.
            config = uvicorn.Config(
                build_app(self.runtime, model, roles), log_config=None, access_log=False, timeout_graceful_shutdown=20
            )
            self._server = uvicorn.Server(config)
            self._cleanup = stack.pop_all()
        self._roles = roles
        self.url = f"http://{join_address(host, self._socket.getsockname()[1])}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def run(self) -> None:
        """Serve until `stop` is called or, in the main thread, until a signal says so."""
        log.info(
            "listening on %s as %s", self.url, ", ".join(self._roles) if self.runtime.broker else "embedded service"
        )
        if "api" in self._roles and "FEDITD_TOKEN" not in os.environ:
            log.info("the API's token is in %s", self.runtime.stores.data / "token")
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
