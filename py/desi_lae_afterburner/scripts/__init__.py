"""The commands, each with a parse() and a main()."""
