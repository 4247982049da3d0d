"""feditd's commands as processes."""

import subprocess
import sys


class Command:
    def __init__(self, log, *arguments):
        self.log, self.arguments = log, [sys.executable, "-m", "feditd", *map(str, arguments)]

    def __enter__(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.arguments, stdout=log, stderr=log)
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
