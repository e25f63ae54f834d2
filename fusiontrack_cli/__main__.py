from fusiontrack_cli.cli import main

main()
