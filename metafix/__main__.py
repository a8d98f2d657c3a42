from metafix.cli import main

main()
