"""OAuth for drivers. Only `account`, `authority`, `reach` and `signer` import the MCP SDK."""
