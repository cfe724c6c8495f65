"""What users give, as content for a model: arguments, templates, values and attachments."""
