import trustme

from tests.servers.process import Server, program
from tests.servers.secure_kafka import pkcs8

KEY_PASSWORD = "a-password-for-the-tests"


class Rsyslog(Server):
    """Takes syslog over one version of TLS, and only from a client with a certificate from its authority.

    Its folder has `ca.pem`, and a certificate and key as `NAME.pem` and `NAME.key` for two clients: `client`, whose
    key has a password, and `foreigner`, which is from another authority.
    """

    def __init__(self, protocol):
        self.protocol = protocol

    def prepare(self):
        server = program("rsyslogd", "rsyslog (Debian: rsyslog rsyslog-openssl)", "/usr/sbin")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        for name, issued, password in (
            ("server", authority.issue_cert("127.0.0.1"), None),
            ("client", authority.issue_cert("feditd.example"), KEY_PASSWORD.encode()),
            ("foreigner", trustme.CA().issue_cert("feditd.example"), None),
        ):
            issued.cert_chain_pems[0].write_to_path(self.folder / f"{name}.pem")
            (self.folder / f"{name}.key").write_bytes(pkcs8(issued.private_key_pem.bytes(), password))
        (self.folder / "received").touch()
        (self.folder / "rsyslog.conf").write_text(f"""
            global(
                workDirectory="{self.folder}"
                defaultNetstreamDriverCAFile="{self.folder}/ca.pem"
                defaultNetstreamDriverCertFile="{self.folder}/server.pem"
                defaultNetstreamDriverKeyFile="{self.folder}/server.key"
            )
            module(
                load="imtcp" streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/certvalid"
                gnutlsPriorityString="Protocol=-ALL,{self.protocol}"
            )
            input(type="imtcp" address="127.0.0.1" port="{self.port}" ruleset="keep")
            ruleset(name="keep") {{ action(type="omfile" file="{self.folder}/received") }}
        """)
        return [server, "-n", "-f", self.folder / "rsyslog.conf", "-i", self.folder / "rsyslog.pid"]

    def received(self):
        return (self.folder / "received").read_text().splitlines()
