"""The federation role."""

from feditd.service.roles import Role
from feditd.service.runtime import Runtime


def federation_roles(runtime: Runtime) -> dict[str, Role]:
    return {}
