"""Fixtures for the tests that make a report and open it in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from desi_lae_afterburner.report import writing
from pages import inspect


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    expect.set_options(timeout=30_000)  # For a busy machine.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def computer(browser):
    """Makes pages that each have storage of their own. A script's error fails the test."""
    contexts, errors = [], []

    def new_page(folder=None):
        contexts.append(browser.new_context(offline=True, viewport={"width": 1366, "height": 625}))
        contexts[-1].on("weberror", lambda error: errors.append(error.error))
        page = contexts[-1].new_page()
        return inspect(page, folder) if folder else page

    yield new_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def undrawn(monkeypatch):
    """Skips rendering the figures, which takes most of a small report's time."""
    monkeypatch.setattr(writing, "png", lambda figure: b"")
