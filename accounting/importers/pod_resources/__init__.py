"""Works out what a Kubernetes pod asks for. The readers of Kubernetes and of Flyte share this."""
