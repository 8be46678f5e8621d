"""studio up, down, invite and env."""

from urllib.parse import urlsplit

import click

import boxvet
from boxvet.cli import printing
from boxvet.cli.options import Group, open_workspace


@click.group(cls=Group)
def studio() -> None:
    """Run the workspace's own Label Studio.

    Example: boxvet studio up
    """


@studio.command()
def up() -> None:
    """Start it, unless it is running, and show how to log in.

    Example: boxvet studio up
    """
    workspace = open_workspace()
    access = boxvet.studio_up(workspace)
    click.echo(f"Label Studio is running at {access.url}")
    if public_url := workspace.config.studio.public_url:
        click.echo(f"People reach it at {public_url}")
    for pool, link in access.links.items():
        click.echo(f"Review {pool} at {link}")
    printing.print_login(access.login)


@studio.command()
def down() -> None:
    """Stop it. Its projects and answers are kept.

    Example: boxvet studio down
    """
    was_running = boxvet.studio_down(open_workspace())
    click.echo("Label Studio is stopped." if was_running else "Label Studio was not running.")


@studio.command()
@click.option("--reset", is_flag=True, help="Make a new link, and the earlier one useless.")
def invite(reset: bool) -> None:
    """Print a link with which a colleague can sign up.

    Example: boxvet studio invite
    """
    link = boxvet.studio_invite(open_workspace(), reset=reset)
    click.echo(link)
    click.echo("Whoever signs up can change or delete every project, so pull often.", err=True)
    if urlsplit(link).hostname in ("127.0.0.1", "localhost"):
        printing.advise(
            "The link works on this machine or through an SSH tunnel. To open the embedded server to other machines, "
            "set `host` and `public_url` under [studio] in boxvet.toml, then run `boxvet studio down` and this again.",
            err=True,
        )


@studio.command()
def env() -> None:
    """Print its URL and token as NAME=value lines, for your own scripts.

    If the environment names an existing server, that one's URL is printed, and nothing is started.

    Example: export $(boxvet studio env)
    """
    from boxvet.labeling.studio.connection import external_server

    workspace = open_workspace()
    if external := external_server(workspace):
        url, _ = external
        click.echo(f"LABEL_STUDIO_URL={url}")
        click.echo("Its token is in LABEL_STUDIO_API_KEY already, and is never printed.", err=True)
        return
    access = boxvet.studio_up(workspace)
    click.echo(f"LABEL_STUDIO_URL={access.url}\nLABEL_STUDIO_API_KEY={access.token}")
