from boxvet.cli import main

main(prog_name="boxvet")
