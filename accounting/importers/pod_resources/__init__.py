"""What a Kubernetes pod asks for. The readers of Kubernetes and of Flyte share this."""
