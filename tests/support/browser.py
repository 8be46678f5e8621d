"""Drives Label Studio's real editor in Chromium, with mouse and keys, and opens reports there."""

import os
import secrets
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("BOXVET_CHROMIUM") or next(found, None),
            args=["--disable-background-networking"],
            # Scroll bars take room from a person's picture too.
            ignore_default_args=["--hide-scrollbars"],
        )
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


LAPTOP = (1366, 768)
PICTURE = "Htx.annotationStore.selected.names.get('image')"
# The picture is on the screen, or the editor says that it cannot be loaded.
IS_SHOWN = f"""!Htx.isLoading && (
    document.querySelector('.konvajs-content') && {PICTURE}.stageRef?.findOne('Image')
    || {PICTURE}.currentImageEntity.error)"""


@contextmanager
def editor(access, link, size=LAPTOP, stock=False):
    """The first picture of the queue, as the server's owner finds it by following the link."""
    with chromium() as browser:
        driver = Editor(browser, link, size, stock)
        driver.log_in(link, access.login)
        yield driver


class Editor:
    """One person's browser. With `stock`, it lacks the script that the embedded server adds to Label Studio's pages."""

    def __init__(self, browser, link, size=LAPTOP, stock=False):
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(180_000)
        self.source = None
        self.outside_requests = []
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.route(lambda url: urlsplit(url).netloc != urlsplit(link).netloc, self.refuse)
        if stock:
            self.page.route("**/boxvet/editor.js", lambda route: route.abort())

    def refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def log_in(self, link, login):
        self.page.goto(link)
        self.send_form(login.email, login.password)

    def sign_up(self, link, name):
        self.page.goto(link)
        self.page.select_option("#how_find_us", "Other")
        self.send_form(f"{name}-{secrets.token_hex(4)}@boxvet.invalid", secrets.token_urlsafe())

    def send_form(self, email, password):
        def send():
            self.page.press("#password", "Enter")
            self.page.wait_for_url("**/projects/**")
            if "labeling=1" not in self.page.url:
                self.page.get_by_role("button", name="Label All Tasks").click()

        self.page.fill("#email", email)
        self.page.fill("#password", password)
        self.open_next(send)

    def open_next(self, action):
        with self.page.expect_response(lambda response: "next_task" in response.url) as caught:
            action()
        self.request = caught.value.request
        task = caught.value.json() if caught.value.ok else None
        self.source = task and task["data"]["source"]
        if task:
            # The editor ignores a submit that follows the last one within 0.2 s.
            is_open = f"id => window.Htx?.task?.id === id && !Htx.isSubmitting && {IS_SHOWN}"
            self.page.wait_for_function(is_open, arg=task["id"])
            self.settle()

    def settle(self):
        """Wait until the editor has drawn, as a person would see it."""
        self.page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }")

    def frame(self):
        """Where the picture is on the screen, with any part that is cut off."""
        return self.page.locator("img[alt='image']").bounding_box()

    def point(self, x, y):
        frame = self.frame()
        return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]

    def click(self, x, y):
        self.page.mouse.click(*self.point(x, y))
        self.settle()

    def drag(self, start, end, hold=None):
        start, end = self.point(*start), self.point(*end)
        self.page.mouse.move(*start)
        if hold:
            self.page.keyboard.down(hold)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.settle()
        self.page.mouse.up()
        if hold:
            self.page.keyboard.up(hold)
        self.settle()

    def press(self, key):
        self.page.keyboard.press(key)
        self.settle()

    def choose(self, name):
        """Press the key that the list shows beside a class or, if it has none, click its name."""
        entry = self.page.locator(".lsf-label").filter(has=self.page.get_by_text(name, exact=True))
        if keys := entry.locator(".lsf-label__hotkey").all_inner_texts():
            self.press(keys[0].replace("\N{UPWARDS WHITE ARROW}", "Shift"))
        else:
            entry.click()
            self.settle()

    def submit(self):
        self.open_next(lambda: self.page.keyboard.press("Control+Enter"))

    def skip(self):
        self.open_next(lambda: self.page.get_by_role("button", name="skip").click())
