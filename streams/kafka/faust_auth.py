"""How Faust's client signs in, from the properties that librdkafka reads."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import faust

from vouchline.schemas.errors import VouchlineError


def credentials(properties: Mapping[str, Any]) -> Any:
    """Faust's credentials for these client properties. None for a plain connection."""
    protocol = str(properties.get("security.protocol", "plaintext")).lower()
    context = _tls(properties) if protocol.endswith("ssl") else None
    if not protocol.startswith("sasl"):
        return faust.SSLCredentials(context) if context else None
    mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms") or "GSSAPI"
    if mechanism not in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        raise VouchlineError(f"the windows role cannot sign in with {mechanism}; use PLAIN, SCRAM or a certificate")
    return faust.SASLCredentials(
        username=properties.get("sasl.username"),
        password=properties.get("sasl.password"),
        mechanism=mechanism,
        ssl_context=context,
    )


def _tls(properties: Mapping[str, Any]) -> ssl.SSLContext:
    """A TLS context that trusts, verifies and identifies as librdkafka would with these properties."""
    if unsupported := properties.keys() & {"ssl.keystore.location", "ssl.certificate.pem", "ssl.key.pem"}:
        raise VouchlineError(
            f"the windows role cannot use {min(unsupported)}; use ssl.certificate.location and ssl.key.location"
        )
    trusted = properties.get("ssl.ca.location", "probe")
    pem = properties.get("ssl.ca.pem")
    if trusted == "probe":  # librdkafka's word for the system's certificates
        context = ssl.create_default_context(cadata=pem)
    elif Path(trusted).is_dir():
        context = ssl.create_default_context(capath=trusted, cadata=pem)
    else:
        context = ssl.create_default_context(cafile=trusted, cadata=pem)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # from 3.13, Python would refuse certificates that librdkafka takes
    verifies = str(properties.get("enable.ssl.certificate.verification")).lower() != "false"
    context.check_hostname = verifies and properties.get("ssl.endpoint.identification.algorithm") != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    if certificate := properties.get("ssl.certificate.location"):
        context.load_cert_chain(certificate, properties.get("ssl.key.location"), properties.get("ssl.key.password"))
    return context
