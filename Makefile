# For `sam build`, which calls build-<function>: packs each binary with the config and its schemas.
TIDEMARK_CONFIG ?= tidemark.toml
BINARIES := .aws-sam/lambda

# SAM does not tell make the architecture.
ARCHITECTURE := $(shell sed -n 's/^ *Architectures: *\[ *\([a-z0-9_]*\) *\].*/\1/p' template.yaml)
TARGET_x86_64 := --x86-64
TARGET_arm64 := --arm64
TARGET = $(or $(TARGET_$(ARCHITECTURE)),$(error template.yaml must say Architectures: [x86_64] or [arm64], once))

.PHONY: functions
functions:
	@if python3 -c 'import tomllib' 2>/dev/null; then scripts/check-freshness "$(TIDEMARK_CONFIG)" samconfig.toml; \
	else echo "warning: without Python 3.11, nothing compares Freshness with the config's freshness" >&2; fi
	cargo lambda build --release $(TARGET) --lambda-dir $(BINARIES)

build-%: functions
	cp "$(BINARIES)/$$(echo $* | tr A-Z a-z)/bootstrap" "$(ARTIFACTS_DIR)/bootstrap"
	cp "$(TIDEMARK_CONFIG)" "$(ARTIFACTS_DIR)/tidemark.toml"
	if grep -q schema_file "$(TIDEMARK_CONFIG)"; then scripts/pack-schemas "$(TIDEMARK_CONFIG)" "$(ARTIFACTS_DIR)"; fi

# The committer's code, with a time and a memory of its own.
build-TableWorker: build-Committer ;
