"""From features and track queries to boxes and scores."""
