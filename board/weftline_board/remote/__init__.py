"""Changes from afar: keys and signatures, the workstation's calls to a station, and deployment. See docs/updates.md."""
