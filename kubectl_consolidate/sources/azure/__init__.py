"""Azure's prices and SKUs."""
