"""The `authroute` command. One module a subcommand."""
