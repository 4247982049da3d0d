"""The SOC's feeds: what each kind of receiver is sent, and how."""

import functools
from importlib.metadata import version

PRODUCT = "feditd"


@functools.cache
def product_version() -> str:
    return version(PRODUCT)
