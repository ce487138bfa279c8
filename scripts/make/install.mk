# make install|uninstall [PREFIX=/usr/local] [DESTDIR=], make dist, make deb: see docs/guide/service.md.
.PHONY: install uninstall dist deb test-packages

PREFIX ?= /usr/local
# zsh and sh leave the tilde in PREFIX=~/.local.
override PREFIX := $(if $(filter ~ ~/%,$(PREFIX)),$(HOME)$(PREFIX:~%=%),$(PREFIX))
MAINTAINER ?= The blockfetch authors <blockfetch@example.invalid>

ROOT = $(DESTDIR)$(PREFIX)
# Each is SOURCE:PLACE under the prefix.
DATA_FILES := \
    configs/systemd/sysusers.conf:lib/sysusers.d/blockfetch.conf \
    configs/systemd/tmpfiles.conf:lib/tmpfiles.d/blockfetch.conf \
    configs/completion/blockfetch.bash:share/bash-completion/completions/blockfetch \
    configs/completion/blockfetch.zsh:share/zsh/site-functions/_blockfetch \
    configs/blockfetch.conf:share/doc/blockfetch/examples/blockfetch.conf \
    build/man/blockfetch.conf.5:share/man/man5/blockfetch.conf.5
UNIT := lib/systemd/system/blockfetch.service

all: build/man/blockfetch.1

build/man/blockfetch.1: build/blockfetch scripts/write-manual configs/blockfetch.conf
	@rm -rf $(@D) && scripts/write-manual $< $(@D)

install: all
	install -D -m 755 build/blockfetch "$(ROOT)/bin/blockfetch"
	@install -D -m 644 -t "$(ROOT)/share/man/man1" build/man/*.1
	@for page in docs/*/*.*; do install -D -m 644 $$page "$(ROOT)/share/doc/blockfetch/$${page#docs/}" || exit; done
	@for file in $(DATA_FILES); do install -D -m 644 "$${file%:*}" "$(ROOT)/$${file#*:}" || exit; done
	@sed 's|@BINDIR@|$(PREFIX)/bin|' configs/systemd/blockfetch.service | \
	    install -D -m 644 /dev/stdin "$(ROOT)/$(UNIT)"

uninstall:
	rm -f "$(ROOT)/bin/blockfetch"
	@rm -f "$(ROOT)/$(UNIT)" "$(ROOT)/share/man/man1/"blockfetch.1 "$(ROOT)/share/man/man1/"blockfetch-*.1
	@for file in $(DATA_FILES); do rm -f "$(ROOT)/$${file#*:}" || exit; done
	@rm -rf "$(ROOT)/share/doc/blockfetch"

dist:
	@mkdir -p build
	git archive --prefix=blockfetch-$(VERSION)/ -o build/blockfetch-$(VERSION).tar.gz HEAD

deb: all
	@scripts/install-packages deb
	@rm -rf build/deb
	@MAKEFLAGS= $(MAKE) -s install PREFIX=/usr DESTDIR=build/deb/debian/blockfetch
	@scripts/pack-deb build/deb $(VERSION) '$(MAINTAINER)' build

# The tests of the package need the release build.
test: test-packages $(if $(FILTER),,all)
test-packages: | $(PACKAGES_READY)
	@scripts/install-packages deb && scripts/install-packages test
