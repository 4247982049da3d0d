"""The flows role."""

from feditd.service.roles import Role
from feditd.service.runtime import Runtime


def flow_roles(runtime: Runtime) -> dict[str, Role]:
    return {}
