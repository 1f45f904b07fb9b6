"""Sending to an app and reading from it, outside its workers."""
