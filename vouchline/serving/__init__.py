"""The HTTP and MCP interfaces of an app, and the review console. They need the extra `[serve]`."""
