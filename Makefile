VERSION := 0.2.0

# Every object waits for this, so a fresh machine gets its packages before anything compiles.
PACKAGES_READY := build/packages-ready

LAYERS := runtime blockstore exchange daemon cli
SOURCES := $(sort $(shell find $(wildcard $(LAYERS)) -name '*.c'))
PROTOS := $(sort $(shell find $(wildcard $(LAYERS)) -name '*.proto'))
TEST_SOURCES := $(sort $(shell find tests -name '*.c' -not -path 'tests/bench/*' -not -path tests/fuzz/main.c \
                              -not -path tests/sweep/fail_allocation.c))
ALL_C_FILES := $(sort $(shell find $(wildcard $(LAYERS)) tests -name '*.[ch]'))
GENERATED := $(PROTOS:%.proto=build/generated/%.pb.c) build/generated/blockfetch_version.h
LIBRARY_SOURCES := $(filter-out cli/main.c %.h,$(SOURCES) $(GENERATED))

ifeq ($(filter -j%,$(MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-print-directory
QUIET := $(if $(V),,@)

CFLAGS ?= -O2 -g
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. -isystem build/generated
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
            -Wwrite-strings -Wundef
STRICT := $(WARNINGS) -Wconversion -Wsign-conversion -Werror
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Those with the most symbols to bind come first, since each is sought in this order at every start.
LIBRARIES := -Wl,--as-needed -lcrypto -lssl -lnanomsg -luv -lsodium -llmdb -lprotobuf-nanopb -lcbor \
             -ljansson -lmurmurhash -lxxhash -lcares -lzstd -lm -ldl -pthread

.PHONY: all clean demo
.DELETE_ON_ERROR:
.SECONDARY: $(GENERATED)

all: build/blockfetch

$(PACKAGES_READY): configs/packages.txt
	@scripts/install-packages build
	@mkdir -p $(@D) && touch $@

build/generated/%.pb.c: %.proto | $(PACKAGES_READY)
	@mkdir -p $(@D)
	$(QUIET)protoc -I. -I/usr/lib/python3/dist-packages/proto --nanopb_out=build/generated $<

build/generated/blockfetch_version.h: Makefile
	@mkdir -p $(@D)
	@echo '#define BLOCKFETCH_VERSION "$(VERSION)"' >$@

build/release/%.o: %.c | $(PACKAGES_READY) $(GENERATED)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

build/blockfetch: $(patsubst %.c,build/release/%.o,cli/main.c $(LIBRARY_SOURCES))
	$(QUIET)$(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now $(LDFLAGS) $^ $(LIBRARIES) -o $@
	@echo "built $@"

demo: build/blockfetch
	@scripts/demo $<

clean:
	rm -rf build

include $(wildcard scripts/make/*.mk)
-include $(shell find build -type f -name '*.d' 2>/dev/null)
