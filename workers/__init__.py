"""What runs on the cluster. It reads and writes the store, and knows no HTTP and no database."""
