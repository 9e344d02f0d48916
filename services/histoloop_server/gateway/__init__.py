"""The gateway: serves the labelling page. HTTP comes in, and only the SDK's calls go out."""
