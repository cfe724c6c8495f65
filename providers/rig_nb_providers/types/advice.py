"""The commands that error messages recommend.

Here they are Python calls. A front end with commands of its own replaces the entries of `COMMANDS`.
"""

COMMANDS = {
    "login": "rig.login('{provider}')",
    "models": "rig.provider('{provider}').list_models()",
    "providers": "rig.providers()",
}


def command(name: str, provider: str = "") -> str:
    """What the user types to log in to a provider, list its models or list the providers, in backticks."""
    return f"`{COMMANDS[name].format(provider=provider)}`"
