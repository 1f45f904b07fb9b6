"""A broker with TLS, SASL/SCRAM and ACLs. Its plaintext listener is the administrator's."""

import re
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.deployment import eventually
from vouchline.streams.local.broker import LocalBroker, free_port

PASSWORD = "correct-horse"


def self_signed():
    """A key and its certificate for loopback, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=broker")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private, draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)


class SecuredBroker(LocalBroker):
    def __init__(self, directory):
        key, certificate = self_signed()
        (directory / "broker.pem").write_bytes(key + certificate)
        (directory / "ca.pem").write_bytes(certificate)
        plain, controller = free_port(), free_port()
        self.secured, self.authority = f"127.0.0.1:{free_port()}", directory / "ca.pem"
        listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_SSL://{self.secured}"
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        settings = {
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        super().__init__(directory, plain, settings)

    def start(self):
        super().start()
        self.admin = AdminClient({"bootstrap.servers": self.bootstrap})

    def add_user(self, user, rights):
        """`rights` are (operation, resource, name) as Kafka's tools spell them. A name that ends in * is a prefix."""
        scram = UserScramCredentialUpsertion(
            user, ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        self.admin.alter_user_scram_credentials([scram])[user].result()
        acls = [_allowing(user, *right) for right in rights]
        for future in self.admin.create_acls(acls).values() if acls else ():
            future.result()
        of_user = AclBindingFilter("ANY", None, "ANY", f"User:{user}", None, "ANY", "ANY")
        eventually(lambda: set(acls) <= set(self.admin.describe_acls(of_user).result()))
        eventually(lambda: not self.admin.describe_user_scram_credentials([user])[user].exception())


def _allowing(user, operation, resource, name):
    operation, resource = (re.sub(r"\B([A-Z])", r"_\1", word).upper() for word in (operation, resource))
    pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
    return AclBinding(resource, name.rstrip("*"), pattern, f"User:{user}", "*", operation, "ALLOW")
