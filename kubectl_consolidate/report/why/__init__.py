"""What `why` prints."""
