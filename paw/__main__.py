from paw.cli import main

main()
