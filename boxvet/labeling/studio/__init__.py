"""Label Studio: the embedded server, the API client and the editor."""
