"""The choices behind a NodePool and behind requests, which `tune` prices."""
