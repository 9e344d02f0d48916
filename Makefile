PYTHON ?= python3
PYTEST_ARGS ?=
PYTEST = $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
BIN := .venv/bin
INSTALLED := .venv/.installed
SAMPLE := build/demo/sample.svs
SERVERS := build/servers

.PHONY: setup demo browser servers test test-quick lint format protos bench

setup: $(INSTALLED)

# Installing also builds the labelling page.
$(INSTALLED): pyproject.toml $(wildcard clients/web/*.json) $(shell find clients/web/src -type f)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[cpu,dev]"
	touch $@

$(SAMPLE): | $(INSTALLED)
	$(BIN)/python examples/get_sample_slide.py $@

demo: $(INSTALLED) $(SAMPLE)
	@$(BIN)/python examples/quickstart.py $(SAMPLE) build/demo

# The system's own Chromium where apt can install it, and otherwise Playwright's.
browser: $(INSTALLED)
	@command -v chromium >/dev/null \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; } 2>/dev/null \
		|| $(BIN)/playwright install chromium

# What the tests marked `cluster` or `hospital` run. Without apt or micromamba, those tests are skipped and say why.
servers:
	@{ ls /usr/lib/postgresql/*/bin/initdb && command -v buildah && command -v openssl; } >/dev/null 2>&1 \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends postgresql buildah openssl; } \
		|| echo "Install PostgreSQL, buildah and OpenSSL to run the cluster's tests."
	@{ ls /usr/sbin/Orthanc /usr/share/orthanc/plugins/*DicomWeb* && command -v dciodvfy && command -v ip; } >/dev/null 2>&1 \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends orthanc orthanc-dicomweb dicom3tools iproute2; } \
		|| echo "Install Orthanc, its DICOMweb plugin and dicom3tools to run the hospital's tests."
	@test -x $(SERVERS)/bin/minio \
		|| micromamba create --yes --quiet --prefix "$(abspath $(SERVERS))" --channel conda-forge \
			minio-server kubernetes-server kubernetes-client etcd kubernetes-helm docker-compose \
		|| echo "Install micromamba to run the cluster's tests."

test: $(INSTALLED) $(SAMPLE) browser servers
	$(PYTEST) $(PYTEST_ARGS)

test-quick: $(INSTALLED) $(SAMPLE)
	$(PYTEST) -m "not slow and not browser and not cluster and not hospital" $(PYTEST_ARGS)

# buf comes from its makers' npm package, so this target and `format` need Node.js.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @bufbuild/buf@1.75.0 lint
	$(BIN)/python scripts/generate_stubs.py --check
	npm --prefix clients/web run --silent check

format: $(INSTALLED)
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .
	cd clients/web && npx prettier --write src

protos: $(INSTALLED)
	$(BIN)/python scripts/generate_stubs.py

# The peers get an environment of their own, as they pin older versions of shared packages.
.venv-bench/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: $(INSTALLED) browser servers .venv-bench/.installed
	@test -d "$(KATHER)" || { echo "Set KATHER to the folder of Kather 2016's class folders."; exit 1; }
	$(BIN)/python -m benchmarks.labels_needed "$(KATHER)"
	$(BIN)/python -m benchmarks.ingest_speed "$(KATHER)" --peer-python .venv-bench/bin/python
	$(BIN)/python -m benchmarks.strategies "$(KATHER)" --peer-python .venv-bench/bin/python
	$(BIN)/python -m benchmarks.interval_coverage
	$(BIN)/python -m benchmarks.study_kather "$(KATHER)"
	$(BIN)/python -m benchmarks.focal_mnist
	$(BIN)/python -m benchmarks.alhs_kather "$(KATHER)"
	$(BIN)/python -m benchmarks.round_speed
	$(BIN)/python -m benchmarks.large_pool "$(KATHER)" --peer-python .venv-bench/bin/python
	$(BIN)/python -m benchmarks.focal_speed
	$(BIN)/python -m benchmarks.interfaces "$(KATHER)"
	$(BIN)/python -m benchmarks.large_slide
	$(BIN)/python -m benchmarks.replica_speed "$(KATHER)"
	$(BIN)/python -m benchmarks.page_speed "$(KATHER)"
	$(if $(NUCLEI),$(BIN)/python -m benchmarks.nuclei_detectors "$(NUCLEI)")
	$(if $(NUCLEI),$(BIN)/python -m benchmarks.cell_loop "$(NUCLEI)")
	$(if $(COUNTS),$(BIN)/python -m benchmarks.cervical_counts "$(COUNTS)")
