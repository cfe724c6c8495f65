"""Documents as pages of text: PDF, Word, HTML and plain text."""
