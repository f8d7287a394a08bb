"""The Azure provider, self-hosted or as AKS Node Auto Provisioning."""
