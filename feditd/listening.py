"""Binding a port before its server starts, so that a taken or forbidden port fails the command at once."""

import socket

from feditd.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Port 0 picks a free one. Raises `InputError` naming the address."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]  # the rest repeats the address
        raise InputError(f"cannot listen on {join_address(host, port)}: {cause}") from None


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
