"""Waits for ever, after it has started a process in a session of its own."""

import subprocess
import sys
import threading

from rocketlib import IInstanceBase

FAILS = ["node-runs"]

DEFINITION = {"test": {"timeout": 3}}


class IInstance(IInstanceBase):
    def writeText(self, text):
        code = "import time; time.sleep(600)  # a child of hangs"
        subprocess.Popen([sys.executable, "-c", code], start_new_session=True)
        threading.Event().wait()
