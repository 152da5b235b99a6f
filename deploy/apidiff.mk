.PHONY: apidiff

# Compares the public API with a commit's, and fails if a fork could break.
apidiff:
	@deploy/apidiff '$(BASE)'
