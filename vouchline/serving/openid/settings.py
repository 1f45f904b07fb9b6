"""Which provider signs people in, and which of its people may do what."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from vouchline.schemas.errors import VouchlineError
from vouchline.serving.access import LONGEST_NAME, Caller, NotAdmitted
from vouchline.sinks.prometheus.exporter import is_loopback

_PREFIX = "VOUCHLINE_OIDC_"
_GROUP = "group:"


@dataclass(frozen=True)
class Settings:
    issuer: str
    client_id: str
    client_secret: str | None = field(repr=False)
    scopes: str
    name_claim: str
    groups_claim: str
    reviewers: frozenset[str]
    """Names in lower case, and groups as `group:NAME`. So are `admins`."""
    admins: frozenset[str]

    def caller(self, claims: Mapping[str, Any]) -> Caller:
        """Whom the claims of a valid ID token name. Raises NotAdmitted unless that is a reviewer or an admin."""
        name = self._name(claims)
        groups = claims.get(self.groups_claim) or []
        known_as = {f"{_GROUP}{group}" for group in (groups if isinstance(groups, list) else [groups])}
        if not name.startswith(_GROUP):
            known_as.add(name)
        if known_as.isdisjoint(self.reviewers | self.admins):
            lacking = "" if groups else f", and the provider sent no claim {self.groups_claim}"
            raise NotAdmitted(f"{name} is not among {_PREFIX}REVIEWERS{lacking}")
        return Caller(name, reviews=True, configures=not known_as.isdisjoint(self.admins))

    def _name(self, claims: Mapping[str, Any]) -> str:
        """It is in lower case, so that one person cannot approve their own ruling under another spelling."""
        name = claims.get(self.name_claim)
        if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME):
            raise NotAdmitted(f"the provider sent no usable claim {self.name_claim}; see {_PREFIX}NAME_CLAIM")
        if self.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise NotAdmitted(f"the provider has not verified the address {name}")
        return name.lower()


def settings_from_environment() -> Settings | None:
    """None if no provider is named. Raises `VouchlineError` if the variables are incomplete or unsafe."""
    given = {
        name.removeprefix(_PREFIX): value.strip()
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and value.strip()
    }
    if not given:
        return None
    for name in ("ISSUER", "CLIENT_ID"):
        if name not in given:
            raise VouchlineError(f"signing in by OpenID Connect needs {_PREFIX}{name}")
    if not given.keys() & {"REVIEWERS", "ADMINS"}:
        raise VouchlineError(f"say who may sign in, as in {_PREFIX}REVIEWERS=group:refunds,ann@example.com")
    issuer = urlsplit(given["ISSUER"])
    if issuer.scheme != "https" and not (issuer.scheme == "http" and is_loopback(issuer.hostname or "")):
        raise VouchlineError(f"{_PREFIX}ISSUER must start with https://")
    return Settings(
        issuer=given["ISSUER"],
        client_id=given["CLIENT_ID"],
        client_secret=given.get("CLIENT_SECRET"),
        scopes=given.get("SCOPES", "openid email profile"),
        name_claim=given.get("NAME_CLAIM", "email"),
        groups_claim=given.get("GROUPS_CLAIM", "groups"),
        reviewers=_people(given.get("REVIEWERS", "")),
        admins=_people(given.get("ADMINS", "")),
    )


def _people(listed: str) -> frozenset[str]:
    entries = filter(None, map(str.strip, listed.split(",")))
    return frozenset(entry if entry.startswith(_GROUP) else entry.lower() for entry in entries)
