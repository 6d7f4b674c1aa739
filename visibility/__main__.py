from visibility.cli.admin import main

main()
