"""Metrics and health for Prometheus.

Each worker records into a registry of its own and writes that to a file in Prometheus's text format. The supervisor
serves the files of all its workers at one address. prometheus-client's multiprocess mode would not do: it cannot
remove a series, and the lag of a lost partition or a threshold that is lifted must disappear.
"""
