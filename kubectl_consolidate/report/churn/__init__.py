"""What `churn` prints."""
