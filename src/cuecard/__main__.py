from cuecard.cli import main

main(prog_name="cuecard")
