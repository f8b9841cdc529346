"""The built site and the sliders, in headless Chromium."""

import functools
import http.server
import os
import re
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import pinn_helpers as ph

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_book"
SOURCES = [ROOT / "index.qmd", *ROOT.glob("chapters/*.ipynb"), *ROOT.glob("appendices/*.qmd")]
PAGES = sorted(path.relative_to(ROOT).with_suffix(".html").as_posix() for path in SOURCES)
DESKTOP, PHONE = 1280, 375


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    need(path, "Chromium is not on PATH; set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def address():
    need(all((SITE / page).exists() for page in PAGES), "run python make.py book first")

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(browser):
    """A tab that fails the test on any error in its console."""
    tab, errors = browser.new_page(), []
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(str(error)))
    yield tab
    tab.close()
    assert not errors


def visit(page, url, width=DESKTOP):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(url)
    page.evaluate("window.MathJax?.startup.promise.then(() => true)")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
@pytest.mark.parametrize("name", PAGES)
def test_page(page, address, name, width):
    visit(page, address + name, width)
    for folded in page.locator("main details").all():
        body = folded.locator("> :not(summary)").first
        expect(body).to_be_hidden()
        folded.locator("> summary").click()
        expect(body).to_be_visible()
    assert page.locator("main .math:not(:has(mjx-container)), main [data-mjx-error]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if width == DESKTOP:
        blocks = page.locator("main :is(pre, div.sourceCode, .math.display, table)")
        clipped = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"
        assert blocks.evaluate_all(clipped) == []
    images = page.evaluate(
        "[...document.images].map(i => [i.naturalWidth, i.alt, i.src.slice(-60)])"
    )
    assert [image for image in images if not (image[0] and image[1])] == []
    assert page.locator(".cell-output-stderr, .cell-output-error").count() == 0
    weight = "performance.getEntries().reduce((sum, e) => sum + (e.decodedBodySize || 0), 0)"
    assert (SITE / name).stat().st_size <= page.evaluate(weight) < 5e6
    if name.startswith("chapters/"):
        expect(page.get_by_role("link", name="Download notebook")).to_be_visible()
        assert page.locator(".code-copy-button").count()
    for link in set(page.evaluate("[...document.links].map(a => a.href)")):
        if link.startswith(address):
            parts = urlsplit(link)
            target = SITE / (unquote(parts.path).lstrip("/") or "index.html")
            assert target.is_file(), link
            if parts.fragment:
                assert f'id="{unquote(parts.fragment)}"' in target.read_text("utf-8"), link


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_search_finds_duffing(page, address, width):
    visit(page, address, width)
    if width == PHONE:
        page.locator(".quarto-search-button").click()
    page.locator("input.aa-Input").fill("Duffing")
    expect(page.locator(".aa-Panel a[href*='03-duffing']").first).to_be_visible()


def test_the_dark_theme_keeps_figures_on_white(page, address):
    visit(page, address + "chapters/03-duffing.html")
    page.locator(".quarto-color-scheme-toggle").first.click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(34, 34, 34)")
    expect(page.locator("main img").first).to_have_css("background-color", "rgb(255, 255, 255)")


def shown(frame):
    return [float(word) for word in frame.locator("#value").inner_text().split("=")[1].split(",")]


def test_the_chapters_sliders_agree_with_its_pytorch_offline(page, address):
    visit(page, address + "chapters/10-many-solutions.html")
    page.context.set_offline(True)
    frame = page.frame_locator("iframe")
    for name, part in [("t", ".bob"), ("a", ".curve"), ("b", ".bob")]:
        before = frame.locator(part).evaluate("e => e.outerHTML")
        frame.get_by_role("slider", name=name, exact=True).fill("50")
        assert frame.locator(part).evaluate("e => e.outerHTML") != before
    printed = re.search(r"u\(5\) = (-?[\d.]+)", page.locator("main").inner_text())
    assert shown(frame) == pytest.approx([float(printed[1])], abs=2e-6)


def test_sliders_follow_the_keyboard_and_keep_names_as_text(page):
    name = '</script><b>"x"'
    ode = ph.ODE(lambda t, u, du, ddu, *, k: ddu + k * u, order=2, params={"k": 1})
    vary = {name: (1, 2), "k": (0, 4)}
    family = ph.Family(ode, (1, 3), u0=[name, 0.5], du0=[1, name], vary=vary, hidden=(6, 5))
    family.learn([ph.Adam(30)], collocation=32)
    page.set_content(family.sliders()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("slider").first.focus()
    for key in ["End", "ArrowLeft", "Tab", "Home", "ArrowRight", "Tab", "ArrowRight"]:
        page.keyboard.press(key)
    np.testing.assert_allclose(shown(frame), family(t=2.98, k=2.44, **{name: 1.01}), rtol=1e-5)
    expect(frame.get_by_text(name)).to_be_visible()
