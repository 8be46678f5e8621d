"""Drives Label Studio's real editor in Chromium, with mouse and keys, and opens reports there."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("BOXVET_CHROMIUM") or next(found, None))
        yield browser
        browser.close()


def open_offline(path):
    """A page's text and how many pictures it shows, after checking that it asks for nothing and logs nothing."""
    events = []
    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda happening: events.append(getattr(happening, "url", happening)))
        page.goto(path.as_uri())
        widths = page.evaluate("[...document.images].map(picture => picture.naturalWidth)")
        text = page.text_content("body")
    assert events == [path.as_uri()] and all(widths)
    return text, len(widths)


@contextmanager
def editor(access, link, size=(1600, 1000)):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.on("dialog", lambda dialog: dialog.accept())
        driver = Editor(page)
        page.route(lambda url: not url.startswith(access.url), driver.refuse)
        page.goto(link)
        page.fill("#email", access.login.email)
        page.fill("#password", access.login.password)
        driver.open_next(lambda: page.press("#password", "Enter"))
        yield driver


class Editor:
    def __init__(self, page):
        self.page = page
        self.source = None
        self.outside_requests = []

    def refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def open_next(self, action):
        with self.page.expect_response(lambda response: "next_task" in response.url, timeout=60_000) as caught:
            action()
        task = caught.value.json() if caught.value.ok else None
        self.source = task and task["data"]["source"]
        if task:
            self.page.wait_for_function("id => window.Htx?.task?.id === id && !Htx.isLoading", arg=task["id"])
            self.page.wait_for_timeout(1200)

    def frame(self):
        """Where the picture is on the screen. Its canvas can be wider."""
        return self.page.locator("img[alt='image']").bounding_box()

    def point(self, x, y):
        frame = self.frame()
        return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]

    def click(self, x, y):
        self.page.mouse.click(*self.point(x, y))
        self.page.wait_for_timeout(400)

    def drag(self, start, end):
        self.page.mouse.move(*self.point(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(*end), steps=12)
        self.page.wait_for_timeout(100)
        self.page.mouse.up()
        self.page.wait_for_timeout(400)

    def press(self, key):
        self.page.keyboard.press(key)
        self.page.wait_for_timeout(300)

    def submit(self):
        self.open_next(lambda: self.page.keyboard.press("Control+Enter"))

    def skip(self):
        self.open_next(lambda: self.page.get_by_role("button", name="skip").click())
