"""The `histoloop` command. A module for each subcommand, which imports the SDK only when it runs."""
