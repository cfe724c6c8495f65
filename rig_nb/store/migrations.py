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

_VERSION_2 = f"""
CREATE TABLE notes (kind TEXT NOT NULL, key NOT NULL, value TEXT, saved REAL NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE texts (digest BLOB PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE samples (key BLOB NOT NULL, cell TEXT NOT NULL, sample INTEGER NOT NULL, family TEXT NOT NULL,
    cell_run TEXT NOT NULL, PRIMARY KEY (key, cell, sample)) WITHOUT ROWID;
CREATE TABLE ledger (entry TEXT NOT NULL, model TEXT NOT NULL, run TEXT NOT NULL, time REAL NOT NULL,
    requests INTEGER NOT NULL, unbilled INTEGER NOT NULL, unknown INTEGER NOT NULL, known_cost_usd REAL NOT NULL,
    {_USAGE}, PRIMARY KEY (entry, model)) WITHOUT ROWID;
CREATE TABLE review_questions (question BLOB PRIMARY KEY, field TEXT NOT NULL, about TEXT NOT NULL);
CREATE TABLE reviews (question BLOB NOT NULL, row BLOB NOT NULL, record INTEGER NOT NULL, extracted TEXT,
    value TEXT NOT NULL, saved REAL NOT NULL, PRIMARY KEY (question, row, record));
CREATE TABLE batches (name TEXT PRIMARY KEY, model TEXT NOT NULL, is_open INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE batch_requests (key BLOB PRIMARY KEY, batch TEXT NOT NULL, rows BLOB NOT NULL, status INTEGER,
    reply BLOB, delivered REAL);
CREATE INDEX batch_requests_by_batch ON batch_requests (batch);
INSERT INTO ledger
    SELECT run, turns.model, run, time, sum(requests), 0, sum(requests * (turns.cost_usd IS NULL)),
        total(turns.cost_usd), sum(turns.input_tokens), sum(turns.output_tokens), sum(turns.cache_read_tokens),
        sum(turns.cache_write_tokens), sum(turns.reasoning_tokens)
    FROM turns JOIN runs USING (run) WHERE requests GROUP BY run, turns.model;
INSERT OR IGNORE INTO ledger
    SELECT run, model, run, time, 1, 0, 1, 0, 0, 0, 0, 0, 0 FROM runs WHERE cost_usd IS NULL;
INSERT INTO notes SELECT 'keys', 'version 1', '', 0 FROM pragma_user_version WHERE user_version = 1
"""

MIGRATIONS = [step.split(";") for step in (_VERSION_1, _VERSION_2)]
