"""Drives a headless Firefox through Marionette, the WebDriver protocol that is built into it.

Playwright needs a Firefox of its own making, and Debian has no geckodriver.
"""

import json
import subprocess
import time
from contextlib import contextmanager
from socket import create_connection

KEYS = {"Enter": "\ue007", "Escape": "\ue00c", "Tab": "\ue004", "ArrowDown": "\ue015"}
_PATIENCE = 90


@contextmanager
def running_firefox(program, profile):
    """A `Firefox` with an empty profile in the folder `profile`, which also gets its downloads."""
    settings = {
        # It then picks a free port, and writes that into the profile.
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(profile),
        "browser.download.alwaysOpenPanel": False,
        "browser.download.viewableInternally.enabledTypes": "",
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile / "user.js").write_text("".join(lines), encoding="utf-8")
    command = [program, "--headless", "--marionette", "--offline", "--profile", profile]
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = eventually(lambda: port_file.exists() and port_file.read_text(encoding="utf-8"))
            with create_connection(("127.0.0.1", int(port)), _PATIENCE) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()


def eventually(condition):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "Firefox did not get there in time."
        time.sleep(0.05)
    return value


class Firefox:
    """The few commands that the tests need. Each message is "length:JSON"."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def click(self, selector, times=1):
        element = self.send("FindElement", using="css selector", value=selector)
        move = {"type": "pointerMove", "origin": element, "x": 0, "y": 0}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [move, *press * times])

    def press(self, *keys):
        values = (KEYS.get(key, key) for key in keys)
        self._perform(
            "key", [{"type": t, "value": v} for v in values for t in ("keyDown", "keyUp")]
        )

    def _perform(self, device, actions):
        self.send("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])
        self.send("ReleaseActions")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))
