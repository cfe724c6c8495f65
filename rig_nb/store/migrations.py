"""The store's tables, as the steps that lead from a blank file to each version of the format.

A released step never changes. A change to the tables is a new step, and keeps the columns of those that an
older kernel, which may still have the file open, writes to.
"""

from __future__ import annotations

_USAGE = """input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL"""

_VERSION_1 = f"""
CREATE TABLE answers (key BLOB PRIMARY KEY, model TEXT NOT NULL, created REAL NOT NULL, text TEXT NOT NULL,
    content, finish_reason TEXT NOT NULL, cost_usd REAL, latency_s REAL, first_token_s REAL, {_USAGE});
CREATE TABLE runs (run TEXT PRIMARY KEY, kernel TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
    model TEXT NOT NULL, status TEXT NOT NULL, error TEXT, system TEXT, prompt TEXT NOT NULL, text TEXT NOT NULL,
    rows INTEGER, turns INTEGER NOT NULL, cached INTEGER NOT NULL, cost_usd REAL, latency_s REAL, {_USAGE});
CREATE INDEX runs_by_kernel ON runs (kernel);
CREATE TABLE turns (run TEXT NOT NULL, turn INTEGER NOT NULL, model TEXT NOT NULL, finish_reason TEXT,
    reasoning TEXT NOT NULL, text TEXT NOT NULL, tool_calls TEXT, requests INTEGER NOT NULL,
    cached INTEGER NOT NULL, cost_usd REAL, latency_s REAL, first_token_s REAL, {_USAGE}, PRIMARY KEY (run, turn));
CREATE TABLE facts (user TEXT NOT NULL, session TEXT NOT NULL, handle TEXT NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (user, session, handle));
CREATE TABLE corrections (row BLOB NOT NULL, field TEXT NOT NULL, value TEXT, PRIMARY KEY (row, field))
"""

MIGRATIONS = [step.split(";") for step in (_VERSION_1,)]
