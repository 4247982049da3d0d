import httpx
import yaml

from tests.servers.process import Server, program

INSTALL = "Prometheus (Debian: prometheus)"


class Prometheus(Server):
    """Scrapes `targets`, a host:port for each job, every second."""

    def __init__(self, targets, rule_files=()):
        self.config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": [at]}]} for job, at in targets.items()],
        }

    def prepare(self):
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.config))
        self.url = f"http://127.0.0.1:{self.port}"
        options = ["--config.file=config.yaml", "--storage.tsdb.path=data"]
        return [program("prometheus", INSTALL), *options, f"--web.listen-address=127.0.0.1:{self.port}"]

    def ready(self):
        return super().ready() and httpx.get(f"{self.url}/-/ready", timeout=60).is_success

    def query(self, expression):
        """Return the labels and the value of each series."""
        answer = httpx.get(f"{self.url}/api/v1/query", params={"query": expression}, timeout=60).json()
        assert answer["status"] == "success", (expression, answer)
        return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]
