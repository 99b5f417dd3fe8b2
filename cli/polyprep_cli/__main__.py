from polyprep_cli.main import app

app(prog_name="polyprep")
