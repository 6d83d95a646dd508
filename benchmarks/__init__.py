"""Speed and finding power, each beside a peer in the same run."""
