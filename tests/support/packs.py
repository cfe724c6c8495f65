"""Reading a request of a packed job, as a model would."""

import json

from support.server import last_text


def rows_in(body):
    """The texts of a pack's rows by id, or None for a request about one row."""
    if "separate row" not in str(body["messages"][0]["content"]):
        return None
    lines = (line.split(" ", 1) for line in last_text(body).split("\n"))
    return {id: json.loads(text) for id, text in lines}


def answering(field, value_of):
    """A server's `answer` that gives `value_of(text)` for the only field, alone or packed."""

    def answer(body):
        if (rows := rows_in(body)) is None:
            return {field: value_of(last_text(body))}
        return {id: value_of(text) for id, text in rows.items()}

    return answer
