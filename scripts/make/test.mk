# make test|tsan|coverage [FILTER='suite/*']: see docs/internals/testing.md.
.PHONY: test tsan coverage

TEST_JOBS ?= 4
# The suites that keep the program's threads busiest.
THREADED := @(put|get|car_import|pin|jobs|storage|fetch|lifecycle|gateway_server|http_source|cancellation|soak)/*

# $(call instrumented,NAME,FLAGS): the program and the tests, in build/NAME.
define instrumented
build/$1/%.o: %.c | $$(PACKAGES_READY) $$(GENERATED)
	@mkdir -p $$(@D)
	$$(QUIET)$$(CC) $$(LANGUAGE) $$(WARNINGS) $2 -O1 -g -MD -MP -c $$< -o $$@

build/$1/blockfetch: build/$1/cli/main.o $$(LIBRARY_SOURCES:%.c=build/$1/%.o)
	$$(QUIET)$$(CC) $2 $$(LDFLAGS) $$^ $$(LIBRARIES) -o $$@

build/$1/run-tests: $$(TEST_SOURCES:%.c=build/$1/%.o) $$(LIBRARY_SOURCES:%.c=build/$1/%.o)
	$$(QUIET)$$(CC) $2 $$(LDFLAGS) $$^ $$(LIBRARIES) -lcriterion -o $$@
endef

$(eval $(call instrumented,test,$$(SANITIZERS)))
$(eval $(call instrumented,tsan,-fsanitize=thread))
$(eval $(call instrumented,coverage,--coverage -fprofile-update=atomic -fno-inline))

build/test/fail_allocation.so: tests/sweep/fail_allocation.c | $(PACKAGES_READY)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(LANGUAGE) $(WARNINGS) -O1 -shared -fPIC $< -o $@

# $(call run_tests,NAME)
run_tests = scripts/with-peers build/$1/run-tests --jobs $(TEST_JOBS) $(if $(FILTER),--filter '$(FILTER)')

test coverage: %: build/%/run-tests build/%/blockfetch build/blockfetch build/test/fail_allocation.so

test:
	@$(call run_tests,test)

# The program alone: Criterion maps memory at addresses that ThreadSanitizer reserves.
tsan: FILTER = $(THREADED)
tsan: build/test/run-tests build/tsan/blockfetch build/blockfetch
	@STOP_GENTLY=1 PROGRAM_DIR=$(abspath build/tsan) $(call run_tests,test)

coverage:
	@find build/coverage -name '*.gcda' -delete
	@STOP_GENTLY=1 $(call run_tests,coverage)
	@scripts/report-coverage build/coverage 90 $(SOURCES)
