"""The site file's keys for reading logs from S3."""

from typing import Self

from pydantic import model_validator

from feditd.config.secrets import Secret, Url
from feditd.config.section import Section


def is_s3(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith("s3://")


class S3Settings(Section):
    """What is not given here comes from AWS's usual variables."""

    endpoint: Url | None = None
    region: str | None = None
    access_key_id: str | Secret | None = None
    secret_access_key: Secret | None = None
    machine_role: bool = False  # ask the cloud that this runs in for credentials

    @model_validator(mode="after")
    def _key_is_whole(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        return self
