"""An InfiniBand fabric without hardware. See docs/lab.md."""
