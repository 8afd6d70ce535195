"""The gateway: HTTP in, HTTP out. The only code that touches the database."""
