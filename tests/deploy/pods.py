"""What a kubelet does for a pod, without a container engine: its volumes, its environment, its commands and probes."""

import math
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.servers import free_port, wait_for


class Pod:
    """Mount paths move into `folder`, and ports move to free ones on loopback. All else is as rendered."""

    def __init__(self, spec, folder, config_maps, secrets):
        self.spec, self.folder, self.secrets = spec, folder, secrets
        (self.container,) = spec["containers"]
        self.ports = {port["name"]: (port["containerPort"], free_port()) for port in self.container.get("ports", [])}
        self.mounts = {mount["mountPath"]: folder / mount["name"] for mount in self.container["volumeMounts"]}
        for place in self.mounts.values():
            place.mkdir(parents=True)
        for volume in spec["volumes"]:
            for source in volume.get("projected", {}).get("sources", [volume]):
                files = config_maps[source["configMap"]["name"]] if "configMap" in source else {}
                if secret := source.get("secret"):
                    files = {item["path"]: secrets[secret["name"]][item["key"]] for item in secret["items"]}
                for name, text in files.items():
                    (folder / volume["name"] / name).write_text(text)
        self.log = folder / "log"

    def __enter__(self):
        for container in self.spec.get("initContainers", []):
            assert self._start(container).wait(300) == 0, self.log.read_text()
        self.process = self._start(self.container)
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port][1]}"

    def wait_until_ready(self):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            wait_for(lambda probe=probe: self._passes(self.container[probe]), 400, self.log.read_text)

    def execute(self, *command):
        """As `kubectl exec`."""
        done = subprocess.run(command, capture_output=True, text=True, **self._setting(self.container))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _passes(self, probe):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError, OSError):
            if get := probe.get("httpGet"):
                return httpx.get(self.url(get["port"]) + get["path"]).is_success
            socket.create_connection(("127.0.0.1", self.ports[probe["tcpSocket"]["port"]][1])).close()
            return True
        return False

    def _start(self, container):
        command = [part.replace("0.0.0.0", "127.0.0.1") for part in container["command"]]
        for inside, outside in self.ports.values():
            command = [
                part.removesuffix(str(inside)) + str(outside) if part.endswith(str(inside)) else part
                for part in command
            ]
        with self.log.open("ab") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, **self._setting(container))

    def _setting(self, container):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("FEDITD_")}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        for variable in container["env"]:
            if "value" in variable:
                value = self._moved(variable["value"])
            elif secret := variable["valueFrom"].get("secretKeyRef"):
                value = self.secrets[secret["name"]][secret["key"]]
            else:
                cpu = container["resources"]["requests"]["cpu"]
                value = str(math.ceil(int(cpu[:-1]) / 1000 if cpu.endswith("m") else float(cpu)))
            environment[variable["name"]] = value
        return {"env": environment, "cwd": self._moved(container["workingDir"])}

    def _moved(self, text):
        mount = next((path for path in self.mounts if text.startswith(path)), None)
        return text.replace(mount, str(self.mounts[mount]), 1) if mount else text
