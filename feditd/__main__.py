from feditd.cli import main

main()
