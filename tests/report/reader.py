"""Someone who reads a report in a headless browser, which does nothing in the background."""

import base64
import io
import json
import os
import re
from pathlib import Path

import numpy as np
from matplotlib.image import imread
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.unified": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.download.folderList": 2,  # that of browser.download.dir
    "browser.download.alwaysOpenPanel": False,
}


class Reader:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads

    def start_afresh(self):
        self.use_screen(1200)
        for path in self.downloads.iterdir():
            path.unlink()

    def until(self, condition):
        return WebDriverWait(self.browser, 60, 0.02).until(lambda _: condition())

    def settle(self):
        """Wait until the page has started, and has drawn what its address says."""
        self.until(lambda: self.browser.find_elements("css selector", "body.ready"))
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def open(self, run, fragment=""):
        address = Path(run.store.url, "report.html").as_uri()
        self.follow(address + fragment)
        return address

    def follow(self, link):
        self.browser.get("about:blank")
        self.browser.get(link)
        self.settle()

    def unfold(self):
        self.each("details", "element.open = true")
        self.settle()
        self.settle()  # what was unfolded is drawn a frame later

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, expression="element.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(element => {expression})"
        return self.browser.execute_script(script, selector)

    def type(self, picker, text):
        self.find(f"#{picker}").click()
        self.find(f"#{picker}").send_keys(Keys.CONTROL, "a")
        self.find(f"#{picker}").send_keys(str(text))

    def pick(self, picker, text):
        self.type(picker, text + Keys.ENTER)
        self.settle()

    def picked(self):
        return self.each("#state-a, #state-b", "element.value")

    def table(self, name):
        cells = "[...element.cells].map(cell => cell.textContent)"
        return np.array(self.each(f"#{name} tbody tr", cells))

    def plotted(self, label, kind="line", subplot=0, plot="pair"):
        """The years and values along a mark of a plot, read off its own axes."""
        script = """
            const subplot = document.querySelectorAll(arguments[3])[arguments[2]];
            const ticks = (axis) => [...subplot.querySelectorAll(`.${axis}-tick`)].map(
                (tick) => [+tick.getAttribute(axis), parseFloat(tick.textContent)]);
            const mark = [...subplot.querySelectorAll(`[data-kind=${arguments[1]}]`)].find(
                (mark) => mark.dataset.label === arguments[0]);
            return [ticks("x"), ticks("y"), mark.getAttribute("d")]"""
        where = subplot, f"#{plot}-plot .subplot"
        x_ticks, y_ticks, path = self.browser.execute_script(script, label, kind, *where)
        x, y = np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2).T
        along_x, along_y = (np.polyfit(*np.transpose(ticks), 1) for ticks in (x_ticks, y_ticks))
        return np.polyval(along_x, x), np.polyval(along_y, y + 4)  # a tick's text is 4 px lower

    def download(self, button, name):
        self.find(f"#{button}").click()
        path = self.downloads / name
        self.until(lambda: path.exists() and path.stat().st_size)  # Firefox first leaves it empty
        return path

    def screen(self):
        """What is drawn, as red, green and blue from 0 to 1."""
        return imread(io.BytesIO(self.browser.get_screenshot_as_png()))[..., :3]

    def printed(self):
        """The page as a PDF, on US letter paper."""
        return base64.b64decode(self.browser.print_page())


class FirefoxReader(Reader):
    PROGRAMS = ("firefox-esr", "geckodriver")

    def __init__(self, program, driver, downloads):
        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = program, True
        options.add_argument("--headless")
        options.preferences.update(FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)})
        super().__init__(webdriver.Firefox(options, webdriver.FirefoxService(driver)), downloads)
        self.thrown = []
        self.browser.script.add_javascript_error_handler(self.thrown.append)

    def use_screen(self, width, touch=False):
        """Firefox cannot imitate a touch screen."""
        size, window = {"width": width, "height": 850}, self.browser.current_window_handle
        self.browser.browsing_context.set_viewport(context=window, viewport=size)

    def errors(self):
        """Since the last call."""
        return [self.thrown.pop() for _ in list(self.thrown)]


class ChromiumReader(Reader):
    PROGRAMS = ("chromium", "chromedriver")

    def __init__(self, program, driver, downloads):
        options = webdriver.ChromeOptions()
        options.binary_location = program
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * as_root:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(webdriver.Chrome(options, webdriver.ChromeService(driver)), downloads)
        self.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))

    def start_afresh(self):
        super().start_afresh()
        self.command("Emulation.setAutoDarkModeOverride", enabled=False)
        self.command("Emulation.setEmulatedMedia", media="", features=[])
        self.requests()

    def command(self, name, **parameters):
        return self.browser.execute_cdp_cmd(name, parameters)

    def use_screen(self, width, touch=False):
        size = {"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": touch}
        self.command("Emulation.setDeviceMetricsOverride", **size)
        self.command("Emulation.setTouchEmulationEnabled", enabled=touch)

    def errors(self):
        """Since the last call, with all that the page's policy had to stop."""
        return self.browser.get_log("browser")

    def requests(self):
        """Every address asked for, apart from inline pictures, since the last call."""
        log = [
            json.loads(line["message"])["message"] for line in self.browser.get_log("performance")
        ]
        sent = [m["params"]["request"] for m in log if m["method"] == "Network.requestWillBeSent"]
        return {
            request["url"] for request in sent if not request["url"].startswith(("data:", "about:"))
        }
