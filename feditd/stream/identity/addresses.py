"""Network addresses, as far as they tell where someone is."""

from functools import lru_cache
from ipaddress import IPv6Address


@lru_cache(1 << 16)
def one_address(text: str) -> str:
    """Return the /64 of an IPv6 address, since a device changes the rest every day. Other text stays as it is."""
    try:
        parsed = IPv6Address(text) if ":" in text else None
    except ValueError:
        return text
    if parsed is None:
        return text
    return str(parsed.ipv4_mapped or f"{IPv6Address(int(parsed) >> 64 << 64)}/64")
