"""Signing in through an OpenID Connect provider. See docs/guides/sign-in.md."""
