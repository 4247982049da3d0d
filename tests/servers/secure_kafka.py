import trustme
from cryptography.hazmat.primitives import serialization

from tests.servers.kafka import Kafka
from tests.servers.process import free_port

USER, PASSWORD = "feditd", "a-password-for-the-tests"


class SecureKafka(Kafka):
    """Adds two listeners: `sasl_servers` (TLS with PLAIN or SCRAM) and `mutual_servers` (a client certificate).

    `ca.pem`, `client.pem` and `client.key` are in its folder.
    """

    def prepare(self):
        authority = trustme.CA()
        server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("feditd.example")
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        client.cert_chain_pems[0].write_to_path(self.folder / "client.pem")
        client.private_key_pem.write_to_path(self.folder / "client.key")
        (self.folder / "server.pem").write_bytes(pkcs8(server.private_key_pem.bytes()))
        server.cert_chain_pems[0].write_to_path(self.folder / "server.pem", append=True)

        self.sasl_servers, self.mutual_servers, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        module = "org.apache.kafka.common.security"
        scram = f"{module}.scram.ScramLoginModule required;"
        self.settings = {
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://127.0.0.1:{self.port},CONTROLLER://{controller},"
            f"SASL_SSL://{self.sasl_servers},SSL://{self.mutual_servers}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "ca.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{module}.plain.PlainLoginModule required "
            f'user_{USER}="{PASSWORD}";',
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }
        self.format_options = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        return super().prepare()


def pkcs8(pem, password=None):
    """Kafka reads no other form of key."""
    protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    key = serialization.load_pem_private_key(pem, None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, protection)
