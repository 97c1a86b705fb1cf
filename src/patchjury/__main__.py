from patchjury.cli import main

main()
