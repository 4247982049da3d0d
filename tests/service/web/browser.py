"""Driving the console in Chromium. FEDITD_SCREENSHOTS names a folder for pictures."""

import os
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import uvicorn

from feditd.service.admin.replay import connect
from feditd.service.monitoring.status import read_status
from tests.logs import parse
from tests.servers import wait_for
from tests.service.web.site import PASSWORD

HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>'
PATIENCE_MS = 60_000
# Pages look for changes only when `refresh` asks them to, so that a test decides when one is stale.
_NO_POLLING = "const later = setTimeout; setTimeout = (task, ms) => task.name === 'keepCurrent' || later(task, ms);"


class Tabs:
    """Browsers of their own for several people. Script errors, alerts and outside requests go into `troubles`."""

    def __init__(self, browser):
        self.troubles = []
        self._browser = browser
        self._contexts = []

    def open(self, url, *, polling=True, refusals=False):
        """With `refusals`, Chromium's note of an answer with an error status is no trouble."""
        self._contexts.append(self._browser.new_context(viewport={"width": 1280, "height": 900}))
        page = self._contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        if not polling:
            page.add_init_script(_NO_POLLING)

        def logged(message):
            if message.type == "error" and not (refusals and message.text.startswith("Failed to load resource")):
                self.troubles.append(message.text)

        page.on("console", logged)
        page.on("pageerror", self.troubles.append)
        page.on("dialog", lambda dialog: self.troubles.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda request: url in request.url or self.troubles.append(request.url))
        return page

    def close(self):
        for context in self._contexts:
            context.close()


@contextmanager
def serving(app):
    """Serve an application that has no roles to run, and yield its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def enter(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    press(page, "Enter")


def visit(page, path):
    page.goto(urljoin(page.url, path))


def refresh(page):
    """Have a page look for changes, as it does on its own every few seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def send(server, events, backfill=False):
    with connect(server.url, server.runtime.token(), server.runtime.site.kafka, backfill=backfill) as post:
        post(parse(events))
    wait_for(lambda: read_status(server.runtime).settled, 120)


def photograph(page, name):
    if folder := os.environ.get("FEDITD_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def press(page, *keys):
    """Press keys, the last of which leads to a new page."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def click(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def follow(page, link):
    """Wait until the next page has run its scripts, without which its buttons do nothing."""
    with page.expect_navigation():
        page.get_by_role("link", name=link).click()


def give_reason(page, key, reason):
    page.keyboard.press(key)
    page.locator("dialog[open]").get_by_label("Reason").fill(reason)
