"""Makes the providers' error messages recommend the `%rig` commands."""

from rig_nb_providers.types.advice import COMMANDS


def recommend_magics() -> None:
    COMMANDS.update(
        login="%rig login {provider}", models="%rig models {provider}", providers="%rig providers"
    )
