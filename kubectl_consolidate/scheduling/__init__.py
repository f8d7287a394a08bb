"""The scheduling simulation: where pods would go if some nodes were removed."""
