"""What several contracts share: factories, elements, streams and global seeds."""
