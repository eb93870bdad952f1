# Servers and the linter come from PATH, else from conda-forge into the folder
# that Go's os.UserCacheDir names, where internal/testserver also looks.
ifeq ($(shell uname -s),Darwin)
CACHE := $(HOME)/Library/Caches/tap
else
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tap
endif
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

PACKAGES ?= ./...
TESTFLAGS ?=

# $(call install,PROGRAM,FOLDER,PACKAGES) leaves it to the user of PROGRAM to say if it is still missing.
# A fourth argument is a command that succeeds if the PROGRAM on PATH will do.
define install
@if [ -n "$(CONDA)" ] && ! { $(or $(4),command -v $(1)); } >/dev/null 2>&1 && [ ! -x "$(CACHE)/$(2)/bin/$(1)" ]; then \
	echo "installing $(3) into $(CACHE)/$(2)"; \
	"$(CONDA)" create --yes --quiet --prefix "$(CACHE)/$(2)" --override-channels --channel conda-forge $(3) \
		|| echo "could not install $(3)" >&2; \
fi
endef

# $(call unpack,PROGRAM,FOLDER,PACKAGES) is the same for a server that only Debian has.
define unpack
@if command -v apt-get >/dev/null && ! command -v $(1) >/dev/null && [ ! -x "$(CACHE)/$(2)/bin/$(1)" ]; then \
	echo "unpacking $(3) into $(CACHE)/$(2)"; \
	sh internal/testserver/unpack-debian.sh "$(CACHE)/$(2)" $(1) $(3) || echo "could not install $(3)" >&2; \
fi
endef

.PHONY: build test test-opensearch opensearch test-versions test-sharded test-release soak bench dist servers lint

build:
	CGO_ENABLED=0 go build -trimpath -o bin/tap ./cmd/tap

# Tests of the built binary mostly wait, so more run at once than a small machine has cores. They take longest, and so go first.
# For example: make test PACKAGES=./connectors/... TESTFLAGS=-race
test: servers
	go run ./internal/testserver/withservers go test -count=1 -timeout=40m $(or $(TESTFLAGS),-parallel=6 $(if $(filter ./...,$(PACKAGES)),./internal/e2e)) $(PACKAGES)

# The tests that `make test` skips, because OpenSearch is slow to start.
test-opensearch: export TAP_REQUIRE_SERVERS := 1
test-opensearch: export TAP_TEST_OPENSEARCH ?= start
test-opensearch: opensearch servers
	go test -count=1 -timeout=25m $(TESTFLAGS) ./connectors/opensearch
	go test -count=1 -timeout=25m $(TESTFLAGS) -run='OpenSearch|SearchIndex' ./internal/e2e

opensearch:
	$(call install,opensearch,opensearch,opensearch=3,false)

# The MySQL connector's and the cascades' suites on MySQL 8.4 with GTIDs on, on MySQL 8.0 and 9, and on MariaDB,
# the PostgreSQL connector's on the versions besides 17, the MongoDB connector's on 6, and the Valkey connector's on Redis.
# Also copy_schema() between every two kinds of SQL database.
# For example: make test-versions VARIANTS= MONGODB_VERSIONS= POSTGRES_VERSIONS=18
VARIANTS ?= gtid 8.0 9 mariadb
POSTGRES_VERSIONS ?= 13 14 15 16 18
MONGODB_VERSIONS ?= 6
test-versions: servers $(MONGODB_VERSIONS:%=mongodb-%) $(POSTGRES_VERSIONS:%=postgres-%)
	$(call install,mysqld,mysql-8.0,mysql-server=8.0,mysqld --version | grep -F 'Ver 8.0.')
	$(call install,mysqld,mysql-9,mysql-server=9,mysqld --version | grep -F 'Ver 9.')
	$(call install,redis-server,redis,redis-server)
	TAP_REQUIRE_SERVERS=1 TAP_TEST_VALKEY_VARIANT=redis go test -count=1 $(TESTFLAGS) ./connectors/valkey
	TAP_REQUIRE_SERVERS=1 go test -count=1 $(TESTFLAGS) -run=BetweenOtherPairs ./internal/e2e -args -all-pairs
	for variant in $(VARIANTS); do \
		TAP_REQUIRE_SERVERS=1 TAP_TEST_MYSQL= TAP_TEST_MYSQL_VARIANT=$$variant go test -count=1 -timeout=25m $(TESTFLAGS) ./connectors/mysql ./runtime/cascade || exit; \
	done
	for version in $(POSTGRES_VERSIONS); do \
		TAP_REQUIRE_SERVERS=1 TAP_TEST_POSTGRES= TAP_TEST_POSTGRES_VERSION=$$version go test -count=1 -timeout=25m $(TESTFLAGS) ./connectors/postgres || exit; \
	done
	for version in $(MONGODB_VERSIONS); do \
		TAP_REQUIRE_SERVERS=1 TAP_TEST_MONGODB= TAP_TEST_MONGODB_VARIANT=$$version go test -count=1 -timeout=25m $(TESTFLAGS) ./connectors/mongodb || exit; \
	done

postgres-%:
	$(call install,postgres,$@,postgresql=$*,false)

mongodb-%:
	$(call install,mongod,$@,mongodb=$*,false)

# The MongoDB connector's tests, and a flow of the built binary, through mongos on two shards.
test-sharded: export TAP_REQUIRE_SERVERS := 1
test-sharded: export TAP_TEST_MONGODB :=
test-sharded: export TAP_TEST_MONGODB_VARIANT := sharded
test-sharded: servers
	go test -count=1 -timeout=25m $(TESTFLAGS) ./connectors/mongodb
	go test -count=1 -timeout=25m $(TESTFLAGS) -run=Sharded ./internal/e2e

# The fault harness at length, a transaction of 2 million rows, a log file past 4 GiB, and a full history on a cluster. For example: make soak SEED=7 KILLS=2000
SEED ?= 1
KILLS ?= 500
soak: servers opensearch
	TAP_REQUIRE_SERVERS=1 TAP_TEST_OPENSEARCH=start go test -count=1 -v -timeout=0 -parallel=4 -run='^TestFaults|PastFourGiB|LargeFlowThroughFailovers' ./internal/e2e -args -huge-log -transaction-rows=2000000 -full-history -seed=$(SEED) -kills=$(KILLS)

# tap against its baselines; see docs/performance.md. For example: make bench BENCHFLAGS='-only=load,view -scale=0.2 -runs=1'
bench: build servers opensearch
	TAP_REQUIRE_SERVERS=1 go test -run='^$$' -bench=. -benchtime=1x -timeout=0 ./internal/bench -args $(BENCHFLAGS)

# Static archives and their checksums, in dist/. For example: make dist VERSION=v1.0.0 PLATFORMS=linux/amd64
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	.ci/dist '$(VERSION)' $(PLATFORMS)

# Runs the demo from an archive and from go install, both made in a clone of what is committed.
test-release:
	go test -count=1 -v -timeout=25m -run='^TestARelease' ./internal/e2e -args -release

# PostgreSQL is known by a program that older versions than 17 lack. MariaDB's
# client package has one that mariadb-install-db runs.
servers:
	$(call install,mysqld,mysql,mysql-server=8.4 mysql-client=8.4,mysqld --version | grep -v MariaDB)
	$(call unpack,mariadbd,mariadb,mariadb-server-core mariadb-client-core)
	$(call install,mongod,mongodb,mongodb=8.0 mongo-tools)
	$(call install,pg_createsubscriber,postgres,postgresql=17)
	$(call unpack,pgbouncer,pgbouncer,pgbouncer)
	$(call install,valkey-server,valkey,valkey-server)
	$(call install,temporal,temporal,temporalio-cli)
	$(call unpack,kcat,kcat,kcat)

# The linter's cache holds absolute paths. Shared between checkouts, it reports
# findings in the files of another, whose nolint comments it may no longer read.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	$(call install,golangci-lint,golangci-lint,golangci-lint=2)
	go vet $(PACKAGES)
	@PATH="$$PATH:$(CACHE)/golangci-lint/bin"; \
	if command -v golangci-lint >/dev/null; then \
		echo golangci-lint run $(PACKAGES); \
		golangci-lint run --allow-serial-runners $(PACKAGES); \
	else \
		echo "golangci-lint was skipped: put version 2 on PATH, or install micromamba and run this again" >&2; \
		[ "$$TAP_REQUIRE_SERVERS" != 1 ]; \
	fi
