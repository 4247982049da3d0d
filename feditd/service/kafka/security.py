"""TLS and SASL for every Kafka client."""

from typing import Any

from feditd.alerts.feeds.tls import tls_context
from feditd.config.runtime import KafkaSettings
from feditd.errors import using_setup


@using_setup()
def security_options(settings: KafkaSettings) -> dict[str, Any]:
    """The arguments that kafka-python and aiokafka share. Raises `SetupError` for a file or secret at fault."""
    transport = "SSL" if settings.uses_tls else "PLAINTEXT"
    context = tls_context(settings.ca_file, settings) if settings.uses_tls else None
    options = {"security_protocol": transport, "ssl_context": context}
    if not (sasl := settings.sasl):
        return options
    return options | {
        "security_protocol": f"SASL_{transport}",
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username if isinstance(sasl.username, str) else sasl.username.read(),
        "sasl_plain_password": sasl.password.read(),
    }


def faust_credentials(settings: KafkaSettings) -> Any:
    from faust.auth import SASLCredentials

    options = security_options(settings)
    if not settings.sasl:
        return options["ssl_context"]
    return SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        ssl_context=options["ssl_context"],
        mechanism=options["sasl_mechanism"],
    )
