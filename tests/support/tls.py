"""Throwaway certificates and kubeconfigs for servers on loopback."""

import json
import subprocess


def make_certificate(folder, subject="/CN=loopback"):
    """A self-signed certificate for 127.0.0.1, good for a server, a client and as their authority."""
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", subject]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def write_kubeconfig(path, server, authority, context="test", **user):
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{"name": context, "cluster": {"server": server, "certificate-authority": str(authority)}}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
    }
    path.write_text(json.dumps(document, indent=2))
    return str(path)
