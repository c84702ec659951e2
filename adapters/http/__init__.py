"""HTTP clients, captured at the transport."""
