from hpcbuild.cli import main

main()
