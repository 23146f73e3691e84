"""`tickwork schema`: the tables' SQL, for teams whose application may not create tables."""

import click

from tickwork._stores.postgres import schema_sql


@click.command("schema")
@click.option("--schema", metavar="NAME", help="The schema, as in the store's ?schema=NAME.")
def schema_command(schema: str | None) -> None:
    """Print the SQL that creates the PostgreSQL tables.

    It also brings older tables up to date, and running it twice does no harm. Without --schema,
    the tables go where the search path of whoever runs it puts them.
    """
    try:
        click.echo(schema_sql(schema), nl=False)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--schema") from None
