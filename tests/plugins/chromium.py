"""A page in the machine's own Chromium."""

import shutil

import pytest


@pytest.fixture
def page(absent):
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or absent("Chromium is not installed")
    with sync_playwright() as playwright:
        # The browser's own background traffic must not leave the machine either.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        browser = playwright.chromium.launch(executable_path=program, args=[offline, "--disable-quic"])
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors
