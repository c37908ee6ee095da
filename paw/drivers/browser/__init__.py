"""The preset `browser`: Chromium in the sandbox, driven by Playwright's MCP server."""
