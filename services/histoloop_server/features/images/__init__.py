"""Reading images: what a file is, where its tissue lies, and its pixels at any scale."""
