"""Metrics and health for Prometheus."""
