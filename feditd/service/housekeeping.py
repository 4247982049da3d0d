"""The housekeeping role."""

from feditd.service.roles import Role
from feditd.service.runtime import Runtime


def housekeeping_roles(runtime: Runtime) -> dict[str, Role]:
    return {}
