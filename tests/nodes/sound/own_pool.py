"""Maps words on a pool of its own, and joins them as they are finished."""

from concurrent.futures import ThreadPoolExecutor, as_completed

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):
    def writeText(self, text):
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(str.upper, word) for word in text.split()[:30]]
            self.instance.writeText(" ".join(each.result() for each in as_completed(futures)))
        self.preventDefault()
