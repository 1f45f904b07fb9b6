"""How Faust's client signs in, from the properties that librdkafka reads."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import faust

from vouchline.schemas.errors import VouchlineError


def credentials(properties: Mapping[str, Any]) -> Any:
    protocol = str(properties.get("security.protocol", "plaintext")).lower()
    context = _tls(properties) if protocol.endswith("ssl") else None
    if not protocol.startswith("sasl"):
        return context and faust.SSLCredentials(context)
    mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms") or "GSSAPI"
    if mechanism not in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        raise VouchlineError(f"the windows role cannot sign in with {mechanism}; use PLAIN, SCRAM or a certificate")
    names = {"username": properties.get("sasl.username"), "password": properties.get("sasl.password")}
    return faust.SASLCredentials(**names, mechanism=mechanism, ssl_context=context)


def _tls(properties: Mapping[str, Any]) -> ssl.SSLContext:
    if unread := properties.keys() & {"ssl.keystore.location", "ssl.certificate.pem", "ssl.key.pem"}:
        raise VouchlineError(
            f"the windows role cannot use {min(unread)}; use ssl.certificate.location and ssl.key.location"
        )
    trusted = properties.get("ssl.ca.location", "probe")
    place: dict[str, Any] = {} if trusted == "probe" else {"capath" if Path(trusted).is_dir() else "cafile": trusted}
    context = ssl.create_default_context(**place, cadata=properties.get("ssl.ca.pem"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # from 3.13, Python would refuse certificates that librdkafka takes
    verifies = str(properties.get("enable.ssl.certificate.verification")).lower() != "false"
    context.check_hostname = verifies and properties.get("ssl.endpoint.identification.algorithm") != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    if certificate := properties.get("ssl.certificate.location"):
        context.load_cert_chain(certificate, properties.get("ssl.key.location"), properties.get("ssl.key.password"))
    return context
