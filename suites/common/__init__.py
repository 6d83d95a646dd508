"""Code that several bundled contracts share, and that is too specific for the toolkit."""
