"""The console's server process, and a page in headless Chromium."""

import os
import shutil
import subprocess
import sys
import time
import weakref
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_S = 45
_DOUBLE_TAP_S = 0.7
_LAST_TAP_TIMES_S = weakref.WeakKeyDictionary()
expect.set_options(timeout=1000 * TIMEOUT_S)


@contextmanager
def start_console(*options):
    """Run `pclenav console`, and yield its process and its URL with the token."""
    command = [sys.executable, "-m", "pclenav_ros", "console", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@contextmanager
def open_browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("PCLENAV_REQUIRE_ROS") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        # Without a GPU, the software canvas is several times as fast as an emulated GPU.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(browser):
    """Yield a page of a tablet's size with touch, and fail on a script error or a request to another host."""
    script_errors = []
    request_urls = []
    with browser.new_context(viewport={"width": 1024, "height": 768}, has_touch=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: script_errors.append(error.stack))
        page.on("request", lambda request: request_urls.append(request.url))
        yield page
    assert script_errors == []
    assert [url for url in request_urls if not url.startswith(("http://127.0.0.1", "blob:"))] == []


@contextmanager
def open_browser_page():
    with open_browser() as browser, open_page(browser) as page:
        yield page


def find_button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def tap_button(page, name):
    """Tap once. The page ignores the second tap of a double tap, so wait until the previous tap cannot be the first."""
    page.wait_for_timeout(max(0, 1000 * (_LAST_TAP_TIMES_S.get(page, 0) + _DOUBLE_TAP_S - time.monotonic())))
    find_button(page, name).tap()
    _LAST_TAP_TIMES_S[page] = time.monotonic()


def wait_until_live(page, selector):
    expect(page.locator(f"{selector}:not([data-stale]) canvas[data-scale-bar]")).to_be_visible()


def wait_until(page, condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline_s
        page.wait_for_timeout(30)


def get_page_point(page, selector, view_point=(0, 0)):
    """Return the page's coordinates of a point that runs from -1 to 1, right and up, over a view's central square."""
    box = page.locator(selector).bounding_box()
    half_size_px = min(box["width"], box["height"]) / 2
    x = box["x"] + box["width"] / 2 + half_size_px * view_point[0]
    y = box["y"] + box["height"] / 2 - half_size_px * view_point[1]
    return x, y


def tap_view(page, selector, view_point):
    page.touchscreen.tap(*get_page_point(page, selector, view_point))


def drag_fingers(page, selector, *paths):
    """Move one finger along each path, which is a start and an end as for `get_page_point`."""
    session = page.context.new_cdp_session(page)
    end_points = [[get_page_point(page, selector, point) for point in path] for path in paths]
    for event_type, fraction in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
        points = [
            {"id": index, "x": x0 + fraction * (x1 - x0), "y": y0 + fraction * (y1 - y0)}
            for index, ((x0, y0), (x1, y1)) in enumerate(end_points)
        ]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    page.wait_for_timeout(200)  # a finger that lifts while moving starts a fling, and the next tap only ends that
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()
