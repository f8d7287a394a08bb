from kubectl_consolidate.cli.main import main

main()
