"""Giving rig-nb a provider's key, or signing in: `rig.login` and `rig.logout`."""

from __future__ import annotations

import getpass
import os
from functools import partial

from rig_nb_providers.auth import api_keys, saved, sign_in
from rig_nb_providers.auth.allowed import is_allowed, require_allowed
from rig_nb_providers.auth.login import Login
from rig_nb_providers.auth.oauth import User
from rig_nb_providers.catalog.directory import remembered, spec_named
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.spec import ProviderSpec

from ..runtime.notices import show_notice
from ..runtime.public import public

_WHERE_TO_REVOKE = {"chatgpt": "ChatGPT's settings", "copilot": "https://github.com/settings/applications"}


@public
def login(provider: str, key: str | None = None, *, save: bool = False, client_id: str | None = None) -> None:
    """Use a key, or a sign-in, for a provider.

    Without `key`, you are asked for one, so that it does not appear in the notebook. For `openrouter`,
    `chatgpt` and `copilot` you can sign in with a browser instead, also when the kernel is on another machine.

    Parameters
    ----------
    provider : str
        A provider's name, such as "anthropic".
    key : str, optional
        The key. In this kernel it goes ahead of the provider's environment variable.
    save : bool, default False
        Keep the login in the system's keyring, for later kernels too. Without `key`, nothing is asked if a
        login is saved already.
    client_id : str, optional
        For `copilot`: the client id of your own GitHub OAuth application. The default is `COPILOT_CLIENT_ID`.

    Returns
    -------
    None

    Examples
    --------
    >>> rig.login("groq", "a-key-from-your-vault")
    >>> rig.provider("groq").is_authenticated
    True
    >>> rig.logout("groq")
    """
    spec = spec_named(provider)
    if client_id is not None and (spec.name != "copilot" or key is not None):
        raise InputError("client_id is only for signing in to copilot, without a key.")
    if save and key is None:
        if client_id is None and (kept := saved.load(spec)):
            api_keys.log_in(spec, kept)
            remembered.clear()
            show_notice(f"The saved login for {spec.name} is in use. To save another, log out first.", False)
            return
        saved.secure_keyring(spec)  # found missing before the user has gone to any trouble
    made = api_keys.log_in(spec, _ask(spec, client_id) if key is None else key)
    remembered.clear()  # the default model may now be another
    if save:
        try:
            with saved.locked(spec):
                saved.save(spec, made)
        except InputError as error:
            raise InputError(
                f"The login for {spec.name} holds in this kernel, but is not saved. {error}"
            ) from None
    if key is None:
        what = f"The sign-in to {spec.name}" if made.client_id else f"The key for {spec.name}"
        how_long = (
            "is saved in the system's keyring." if save else "is set until this kernel ends. It is not saved."
        )
        show_notice(f"{what} {how_long}", False)


@public
def logout(provider: str) -> None:
    """Forget a provider's login, in this kernel and in the system's keyring.

    A sign-in to ChatGPT is also ended at OpenAI. A key in an environment variable is still used.

    Parameters
    ----------
    provider : str
        A provider's name, such as "anthropic".

    Returns
    -------
    None

    Examples
    --------
    >>> rig.login("groq", "a-key-from-your-vault")
    >>> rig.logout("groq")
    >>> rig.provider("groq").is_authenticated
    False
    """
    spec = spec_named(provider)
    own = api_keys.logins.pop(spec.name, None)
    ended = [own] if own and not own.is_saved else []
    if saved.is_marked(spec):
        with saved.locked(spec):
            record = saved.read(spec)
            saved.remove(spec)
        ended += [record[1]] if record else []
    if own:
        own.expires = 0
    sign_ins = [each for each in ended if each.client_id]
    if not (sign_in.sign_out(spec, sign_ins) if is_allowed(spec.name) else not sign_ins):
        where = _WHERE_TO_REVOKE[spec.name]
        show_notice(
            f"The sign-in is gone from this machine. To end it at the provider too, see {where}.", False
        )


def _ask(spec: ProviderSpec, client_id: str | None) -> Login:
    user = User(tell=partial(print, flush=True), ask=partial(_ask_unseen, spec))
    if spec.name == "copilot":
        if client_id := api_keys.cleaned(client_id or os.environ.get("COPILOT_CLIENT_ID", "")):
            require_allowed(spec.name)
            return sign_in.copilot(user, client_id)
        user.tell(
            "To sign in with a browser instead, give the client id of your own GitHub OAuth application."
        )
    elif spec.name in ("openrouter", "chatgpt"):
        require_allowed(spec.name)
        return sign_in.openrouter(user) if spec.name == "openrouter" else sign_in.chatgpt(user)
    if not (key := user.ask(f"Key for {spec.name}: ")).strip():
        raise InputError("No key was entered, so nothing has changed.")
    return Login(key=key)


def _ask_unseen(spec: ProviderSpec, question: str) -> str:
    try:
        return getpass.getpass(question)  # a kernel puts its own function there for each cell
    except EOFError, NotImplementedError:
        variables = " or ".join(spec.key_env) or "the model's api_key"
        raise InputError(f"There is no one to ask for a key. Set {variables} instead.") from None
