"""The soak test behind scripts/soak. docs/soak.md tells what it does and how it judges."""
