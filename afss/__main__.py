from afss.cli import main

main()
