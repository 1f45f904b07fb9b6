"""The HTTP routes, by what they are for. See docs/guides/serve-an-app.md.

A route's function name and docstring are its operation id and description in the OpenAPI document.
"""
