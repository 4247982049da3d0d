import os
import secrets
import ssl
from pathlib import Path

import httpx
import trustme
import yaml

from tests.servers.process import Server, free_port, program


def tool(name):
    """Find one of the programs that conda-forge has and Debian lacks."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "feditd", "tools")
    packages = "kubernetes-helm kubernetes-server etcd docker-compose"
    return program(name, f"it with: micromamba create -p {folder} -c conda-forge {packages}", folder / "bin")


class Etcd(Server):
    def prepare(self):
        self.url, peer = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"
        clients = [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        peers = [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        return [tool("etcd"), *clients, *peers, f"--initial-cluster=default={peer}", "--unsafe-no-fsync"]


class ApiServer(Server):
    """Kubernetes' API with its validation and admission. There is no controller and no node, so no pod runs."""

    def __init__(self, etcd):
        self.etcd = etcd

    def prepare(self):
        authority, token, url = trustme.CA(), secrets.token_hex(16), f"https://127.0.0.1:{self.port}"
        identity = authority.issue_cert("127.0.0.1")
        identity.private_key_pem.write_to_path(self.folder / "key.pem")
        identity.cert_chain_pems[0].write_to_path(self.folder / "certificate.pem")
        authority.cert_pem.write_to_path(ca := self.folder / "ca.pem")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.config = self.folder / "config"
        config = {
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(ca)}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.write_text(yaml.safe_dump(config))
        self.config.chmod(0o600)
        trust = ssl.create_default_context(cafile=ca)
        self.api = httpx.Client(base_url=url, verify=trust, headers={"Authorization": f"Bearer {token}"}, timeout=120)
        options = {
            "etcd-servers": self.etcd.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": "certificate.pem",
            "tls-private-key-file": "key.pem",
            "token-auth-file": "tokens.csv",
            "service-account-issuer": url,
            "service-account-key-file": "key.pem",
            "service-account-signing-key-file": "key.pem",
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",
        }
        return [tool("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]

    def ready(self):
        return super().ready() and self.api.get("/readyz").is_success
