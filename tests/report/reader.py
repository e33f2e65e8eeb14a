"""Someone who reads a report in headless Chromium."""

import json
import re
from pathlib import Path

import numpy as np
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait


class Reader:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads
        self.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))
        self.use_screen(1200)
        self.command("Emulation.setAutoDarkModeOverride", enabled=False)
        self.command("Emulation.setEmulatedMedia", media="", features=[])

    def command(self, name, **parameters):
        return self.browser.execute_cdp_cmd(name, parameters)

    def use_screen(self, width, touch=False):
        size = {"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": touch}
        self.command("Emulation.setDeviceMetricsOverride", **size)
        self.command("Emulation.setTouchEmulationEnabled", enabled=touch)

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
        for log in ("browser", "performance"):
            self.browser.get_log(log)
        self.browser.get(link)
        self.settle()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, expression="element.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(element => {expression})"
        return self.browser.execute_script(script, selector)

    def type(self, picker, text):
        self.find(f"#{picker}").click()
        self.find(f"#{picker}").send_keys(Keys.CONTROL, "a", Keys.NULL, str(text))

    def pick(self, picker, text):
        self.type(picker, text + Keys.ENTER)
        self.settle()

    def picked(self):
        return self.each("#state-a, #state-b", "element.value")

    def table(self, name):
        cells = "[...element.cells].map(cell => cell.textContent)"
        return np.array(self.each(f"#{name} tbody tr", cells))

    def plotted(self, label, kind="line", subplot=0):
        """The years and chances along a mark of the pair's plot, read off its own axes."""
        script = """
            const subplot = document.querySelectorAll("#pair-plot .subplot")[arguments[2]];
            const ticks = (axis) => [...subplot.querySelectorAll(`.${axis}-tick`)].map(
                (tick) => [+tick.getAttribute(axis), +tick.textContent]);
            const mark = [...subplot.querySelectorAll(`[data-kind=${arguments[1]}]`)].find(
                (mark) => mark.dataset.label === arguments[0]);
            return [ticks("x"), ticks("y"), mark.getAttribute("d")]"""
        x_ticks, y_ticks, path = self.browser.execute_script(script, label, kind, subplot)
        x, y = np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2).T
        along_x, along_y = (np.polyfit(*np.transpose(ticks), 1) for ticks in (x_ticks, y_ticks))
        return np.polyval(along_x, x), np.polyval(along_y, y + 4)  # a tick's text is 4 px lower

    def download(self, button, name):
        self.find(f"#{button}").click()
        self.until((self.downloads / name).exists)
        return self.downloads / name

    def requests(self):
        """Every address that the page has asked for, apart from its own inline pictures."""
        log = [
            json.loads(line["message"])["message"] for line in self.browser.get_log("performance")
        ]
        sent = [m["params"]["request"] for m in log if m["method"] == "Network.requestWillBeSent"]
        return {request["url"] for request in sent if not request["url"].startswith("data:")}
