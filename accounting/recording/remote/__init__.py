"""Recording through a server, over HTTP."""
