import os
import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from feditd.config import Site
from feditd.detector.model.model import Model
from feditd.service.app import Server
from feditd.service.runtime import Stores
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.sign_in import SESSION_COOKIE
from tests.service.web.browser import PATIENCE_MS, Tabs, enter, serving
from tests.service.web.site import PASSWORD, ConsoleSite


@pytest.fixture
def open_console(tmp_path, starter):
    opened = []

    def open_one(database=None, **keys):
        opened.append(ConsoleSite(tmp_path / "data", starter, Site.model_validate(keys), database=database))
        opened[-1].runtime.registry.adopt(starter.model)
        return opened[-1]

    yield open_one
    for console in opened:
        console.close()


@pytest.fixture
def console(open_console):
    return open_console()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, since Playwright keeps an event loop running in this thread."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tabs(browser):
    tabs = Tabs(browser)
    yield tabs
    tabs.close()
    assert tabs.troubles == []


@pytest.fixture
def server(tmp_path):
    """The embedded service with all its roles running."""
    site = Site(learning={"promote": "manual"})
    with Server(site, Stores(tmp_path / "data"), Model.load(), "127.0.0.1", 0) as server:
        serving = threading.Thread(target=server.run)
        serving.start()
        yield server
        server.stop()
        serving.join()


@pytest.fixture
def sign_in(server, tabs):
    """Give a new account of `server` a browser, and sign in with its password."""

    def signed_in(name, role):
        add_account(server.runtime, "test", name, [role], password=PASSWORD)
        page = tabs.open(server.url)
        page.goto(server.url)
        enter(page, name)
        return page

    return signed_in


@pytest.fixture
def browse(open_console, tabs):
    """Open a page of a stepped site in the session of one of its clients. It changes only on `refresh`."""
    urls = {}

    def open_page(client, path, polling=False):
        if client.app not in urls:
            urls[client.app] = servers.enter_context(serving(client.app))
        page = tabs.open(url := urls[client.app], polling=polling, refusals=True)
        page.context.add_cookies([{"name": SESSION_COOKIE, "value": client.cookies[SESSION_COOKIE], "url": url}])
        page.goto(url + path)
        return page

    with ExitStack() as servers:
        yield open_page
        tabs.close()
