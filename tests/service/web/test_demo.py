import re
import subprocess
import sys

import httpx

from tests.servers import wait_for


def test_demo_prints_findings_and_a_link_that_signs_in_to_incidents(tmp_path):
    output = tmp_path / "output"
    command = [sys.executable, "-m", "feditd", "demo", "--people", "24", "--seconds", "1", "--stay"]
    with output.open("w") as file, subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file) as demo:
        try:
            wait_for(lambda: demo.poll() is not None or "stays up" in output.read_text(), 400)
            link = re.search(r"http://127\.0\.0\.1\S+", output.read_text())[0]
            with httpx.Client(follow_redirects=True, timeout=60) as browser:
                queue = browser.get(link)
                assert "open the link" in browser.get(queue.url.join("/sign-in")).text
                first = re.search(r"/incidents/\d+", queue.text)[0]
                assert "was flagged" in browser.get(queue.url.join(first)).text
        finally:
            demo.terminate()

    assert demo.returncode == 0
    assert "(staged: " in output.read_text()
