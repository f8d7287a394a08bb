"""All output: text, tables, JSON, JSONPath, HTML."""
