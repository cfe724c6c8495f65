"""Runs one SQL query on some tables. This file is a program of its own, so that it can be capped and killed.

Standard input is a file: Arrow streams, then a JSON request, whose position is the only argument.
Standard output gets the result as an Arrow stream. A refusal goes to standard error, with the status REFUSED.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
import threading
from typing import Any

REFUSED = 3
OUT_OF_MEMORY = "The query needs more memory than it may use. Aggregate or filter more."

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    # With more, the order of rows and the last digits of sums vary, and the next answer would not replay.
    "threads": 1,
}
_LIBRARY_BYTES = 500_000_000
_LOST_TYPES = ("uhugeint", "bit", "bignum", "variant", "union", "time with time zone")


class Refusal(Exception):
    """The message is for the model."""


def main() -> int:
    given = mmap.mmap(0, 0, access=mmap.ACCESS_READ)
    request = json.loads(given[int(sys.argv[1]) :])
    # The parent kills this process at the deadline, unless it has itself been killed.
    watchdog = threading.Timer(request["seconds"] + 5, os._exit, [1])
    watchdog.daemon = True
    watchdog.start()
    try:
        _answer(request, given)
    except Refusal as refusal:
        sys.stderr.buffer.write(str(refusal).encode(errors="replace"))
        return REFUSED
    return 0


def _answer(request: dict[str, Any], given: mmap.mmap) -> None:
    import duckdb
    import pyarrow

    database = duckdb.connect(config={**_SETTINGS, "memory_limit": f"{request['memory']}B"})
    for name, (start, stop) in request["tables"].items():
        database.register(name, pyarrow.ipc.open_stream(pyarrow.py_buffer(given)[start:stop]).read_all())
    database.execute(
        "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
    )
    _cap_memory(request["memory"] + _LIBRARY_BYTES)
    try:
        statements = database.extract_statements(request["sql"])
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise Refusal("Give exactly one SELECT statement. Nothing can be changed or created.")
        batches = pyarrow.RecordBatchReader.from_stream(_portable(database.sql(statements[0])))
        rows = size = 0
        with pyarrow.ipc.new_stream(sys.stdout.buffer, batches.schema) as result:
            for batch in batches:
                rows, size = rows + len(batch), size + batch.nbytes
                if rows > request["rows"] or size > request["bytes"]:
                    limits = f"{request['rows']:,} rows or {request['bytes'] // 10**6} MB"
                    raise Refusal(f"The result is more than {limits}. Aggregate, or add a LIMIT.")
                result.write_batch(batch)
    except (MemoryError, duckdb.Error, pyarrow.ArrowException, OSError) as error:
        # An error that comes after the first rows has passed through Arrow, and lost its class.
        if isinstance(error, MemoryError) or str(error).startswith(("Out of Memory", "std::bad_alloc")):
            raise Refusal(OUT_OF_MEMORY) from None
        if isinstance(error, duckdb.PermissionException):
            raise Refusal("Only the tables named can be read, and no file, URL or extension.") from None
        raise Refusal(str(error)) from None


def _portable(result: Any) -> Any:
    """The result, with text in each column whose type would reach pandas as raw bytes or a wrong value."""
    is_lost = [_is_lost(kind) for kind in result.types]
    if not any(is_lost):
        return result
    import duckdb

    columns = [duckdb.SQLExpression(f"#{n}" + "::VARCHAR" * lost) for n, lost in enumerate(is_lost, 1)]
    return result.select(*(column.alias(name) for column, name in zip(columns, result.columns, strict=True)))


def _is_lost(kind: Any) -> bool:
    if kind.id in ("list", "array", "struct", "tuple", "map"):
        return any(_is_lost(child) for _, child in kind.children if hasattr(child, "id"))
    return kind.id in _LOST_TYPES


def _cap_memory(size: int) -> None:
    """DuckDB's own limit leaves out single huge values. Only Linux enforces this one."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        size = size if most == resource.RLIM_INFINITY else min(size, most)
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    sys.exit(main())
