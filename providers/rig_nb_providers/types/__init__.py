"""Plain values: messages, requests, responses, events, model facts and errors."""
