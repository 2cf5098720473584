# For `sam build`, which calls build-<resource>.
TIDEMARK_CONFIG ?= tidemark.toml
BINARIES := .aws-sam/lambda

# SAM does not tell make the architecture.
ARCHITECTURE := $(shell sed -n 's/^ *Architectures: *\[ *\([a-z0-9_]*\) *\].*/\1/p' template.yaml)

.PHONY: functions
functions:
	$(if $(filter x86_64 arm64,$(ARCHITECTURE)),,$(error template.yaml must say Architectures: [x86_64] or [arm64], once))
	scripts/compile $(ARCHITECTURE) $(BINARIES) $(notdir $(wildcard functions/*))

build-%: functions
	cp "$(BINARIES)/$$(echo $* | tr A-Z a-z)/bootstrap" "$(ARTIFACTS_DIR)/bootstrap"

# The committer's code, with a time and a memory of its own.
build-TableWorker: build-Committer ;

build-ConfigLayer:
	cp "$(TIDEMARK_CONFIG)" "$(ARTIFACTS_DIR)/tidemark.toml"
	if grep -q schema_file "$(TIDEMARK_CONFIG)"; then scripts/pack-schemas "$(TIDEMARK_CONFIG)" "$(ARTIFACTS_DIR)"; fi
