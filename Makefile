# For `sam build`, which calls build-<function>: packs each binary with the config beside it.
TIDEMARK_CONFIG ?= tidemark.toml
BINARIES := .aws-sam/lambda

.PHONY: functions
functions:
	cargo lambda build --release --x86-64 --lambda-dir $(BINARIES)

build-%: functions
	cp "$(BINARIES)/$$(echo $* | tr A-Z a-z)/bootstrap" "$(ARTIFACTS_DIR)/bootstrap"
	cp "$(TIDEMARK_CONFIG)" "$(ARTIFACTS_DIR)/tidemark.toml"
