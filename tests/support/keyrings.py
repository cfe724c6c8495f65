"""A keyring in a file, which stands in for the system's in this process and in those that it starts."""

import json
import os
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked


class FileKeyring(KeyringBackend):
    priority = 5

    @property
    def entries(self):
        path = Path(os.environ["TEST_KEYRING"])
        if path.with_suffix(".locked").exists():
            raise KeyringLocked
        return json.loads(path.read_text()) if path.exists() else {}

    def _write(self, entries):
        path = Path(os.environ["TEST_KEYRING"])
        path.with_suffix(".new").write_text(json.dumps(entries))
        path.with_suffix(".new").replace(path)

    def get_password(self, service, username):
        return self.entries.get(f"{service} {username}")

    def set_password(self, service, username, password):
        self._write(self.entries | {f"{service} {username}": password})

    def delete_password(self, service, username):
        self._write({name: text for name, text in self.entries.items() if name != f"{service} {username}"})
