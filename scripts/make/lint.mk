# make lint: formatting, layering, unique tags and clang-tidy on all code; strict warnings and the
# analyzer on the source alone; linters on scripts. One file: make build/lint/runtime/base/log.c.ok
.PHONY: lint format

build/lint/tests/%.c.ok: tests/%.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) -Werror -fsyntax-only -MD -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(LANGUAGE) 2>/dev/null
	@touch $@

# The analyzer's one excluded check asks for Annex K, which glibc lacks.
ANALYZER := clang-analyzer-*,-clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling

build/lint/%.c.ok: %.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(STRICT) -fsyntax-only -MD -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet --checks='$(ANALYZER)' $< -- $(LANGUAGE) 2>/dev/null
	@touch $@

lint: $(patsubst %,build/lint/%.ok,$(filter %.c,$(ALL_C_FILES)))
	@clang-format --dry-run -Werror $(ALL_C_FILES)
	@scripts/check-layers
	@scripts/check-tags
	@scripts/check-scripts
	@echo "lint: clean"

format:
	@clang-format -i $(ALL_C_FILES)
