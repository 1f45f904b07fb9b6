"""The HTTP and MCP doors, and the console. They need the extra `[serve]`."""
