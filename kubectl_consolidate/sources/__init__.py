"""All input: the API server, files, controller settings and metrics, AWS."""
