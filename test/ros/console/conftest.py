"""The real server with scripted nodes, and headless Chromium. The tests of a module share both."""

import pytest
import SimpleITK as sitk
from browser import open_browser, open_page, wait_until_live
from helpers import make_phantom_image
from playwright.sync_api import expect

from pclenav_ros.formats.anatomy_input import read_anatomy_input


@pytest.fixture(scope="package")
def records_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module", autouse=True)
def records(records_directory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PCLENAV_RECORDS", str(records_directory))
        yield records_directory


@pytest.fixture(scope="package")
def case_sha256(records_directory, tmp_path_factory, case):
    from scripted_console import store_planned_case

    directory = tmp_path_factory.mktemp("case")
    sitk.WriteImage(make_phantom_image(), directory / "head.nrrd")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PCLENAV_RECORDS", str(records_directory))
        return store_planned_case(directory / "head.case", read_anatomy_input(directory / "head.nrrd"), case.landmarks)


@pytest.fixture(scope="module")
def console(records, case_sha256):
    from scripted_console import serve_scripted_console

    with serve_scripted_console(case_sha256) as console:
        yield console


@pytest.fixture(scope="module")
def chromium():
    with open_browser() as browser:  # Playwright runs an event loop in this thread, so it must not outlive the module
        yield browser


@pytest.fixture
def nodes(console):
    console.is_running.set()
    console.nodes.restore_defaults()
    return console.nodes


@pytest.fixture
def page(chromium, console, nodes):
    """Yield the Navigate tab, which follows the tip."""
    with open_page(chromium) as page:
        page.goto(console.url)
        wait_until_live(page, "#navigate-axial")
        expect(page.locator("#navigate output")).to_have_text("LPS 0.0, -40.0, 0.0 mm")
        yield page
