# Each target installs what it needs, then builds with CMake and Ninja in build/.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Lets other checkouts, and the builds of wheels, share compiled objects.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

BUILD := cmake --build --preset release --target
PYTHON := PYTHONPATH=$(CURDIR)/build/python python
# The peers' best case: an allocator that keeps its pages.
KEEP_PAGES := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000 MALLOC_ARENA_MAX=1

.PHONY: all configure install demo test test-sanitize test-large test-suites test-install fuzz ulp lint \
        format cost-model bench bench-peers bench-tuner bench-random bench-stock bench-gpu gpu-check stock \
        stock-tune package wheel clean

all: configure
	$(BUILD) stride0 stride0-generator

setup-%:
	@tools/setup.sh $*

configure: setup-build
	@test -f build/build.ninja || cmake --preset release

# Links .venv to the build, so that nothing is compiled twice.
install: configure setup-frameworks
	$(BUILD) stride0 stride0-generator _call
	ln -sf ../../build/bin/stride0 .venv/bin/stride0
	echo "$(CURDIR)/build/python" >"$$(python -c 'import site; print(site.getsitepackages()[0])')/stride0.pth"

demo: all
	examples/demo/run.sh build/bin/stride0 build/demo

# Configured again when the test set-up has just brought the cross compiler.
build/tests.stamp: tools/requirements/test.txt | setup-build setup-test
	cmake --preset release
	@touch $@

test: build/tests.stamp setup-test
	$(BUILD) all
	ctest --preset release --parallel 2

SHARDS := 2
test-sanitize: build/tests.stamp
	$(BUILD) stride0_target_files
	cmake --preset sanitize -DSTRIDE0_SHARDS=$(SHARDS)
	cmake --build --preset sanitize --target unit_tests
	ctest --test-dir build/sanitize --output-on-failure --parallel 2

test-large: configure
	$(BUILD) large_tests
	build/bin/large_tests

# All of JAX's harnesses and of PyTorch's OpInfo database, of which `make test` runs a sample.
test-suites: build/tests.stamp setup-frameworks
	$(BUILD) all
	STRIDE0_SUITES=all ctest --preset release --parallel 2 --timeout 0 -R 'jax_harnesses|torch_opinfo'

test-install: build/tests.stamp
	$(BUILD) all
	tests/install.sh

FUZZ_SECONDS := 600
fuzz: build/tests.stamp
	$(BUILD) stride0_target_files
	cmake --preset fuzz
	cmake --build --preset fuzz --target fuzzers
	tests/fuzz/run.sh build/fuzz $(FUZZ_SECONDS)

ulp: configure
	$(BUILD) measure_ulp
	build/bin/measure_ulp

SOURCES = $(shell git ls-files '*.cpp' '*.h' '*.c')
lint: build/tests.stamp setup-lint
	clang-format-22 --dry-run --Werror $(SOURCES)
	ruff check .
	ruff format --check .
	mypy
	$(BUILD) bench_headers
	run-clang-tidy-22 -p build -quiet -j 2 -extra-arg=-isystem$(CURDIR)/build/bench/headers/include \
	  '^$(CURDIR)/(?!build/|\.venv/)'

format: setup-lint
	clang-format-22 -i $(SOURCES)
	ruff check --fix --quiet --exit-zero .
	ruff format .

# The tuner goes first and alone, or it would find the machine busy.
bench: all
	$(BUILD) bench_database
	$(BUILD) bench_cliffs bench_dynamic bench_workloads
	build/bin/bench_cliffs
	build/bin/bench_dynamic
	build/bin/bench_workloads

bench-peers: build/tests.stamp setup-peers
	$(BUILD) _call stride0
	$(KEEP_PAGES) $(PYTHON) bench/peers.py
	$(KEEP_PAGES) $(PYTHON) bench/programs.py
	$(KEEP_PAGES) $(PYTHON) bench/loops.py
	$(KEEP_PAGES) $(PYTHON) bench/products.py
	$(KEEP_PAGES) $(PYTHON) bench/shipped.py
	$(PYTHON) bench/fronts.py
	$(KEEP_PAGES) $(PYTHON) bench/layers.py
	$(KEEP_PAGES) $(PYTHON) bench/models.py

bench-tuner: build/tests.stamp setup-frameworks
	$(BUILD) _call stride0
	$(PYTHON) bench/tuner.py gains workloads
	$(KEEP_PAGES) $(PYTHON) bench/tuner.py gains programs

# Surveys stay in build/, where those of other machines may be put too. The model is fitted to all.
SURVEY_MINUTES := 30
cost-model: all setup-frameworks
	$(BUILD) _call
	$(PYTHON) bench/survey.py build/survey-$$(date +%s).db --seed $$(date +%s) --minutes $(SURVEY_MINUTES)
	build/bin/stride0 fit build/survey-*.db -o data/cost_model.txt

SEED := 1
bench-random: build/tests.stamp setup-frameworks
	$(BUILD) _call stride0
	$(PYTHON) bench/random_graphs.py --seed $(SEED)

bench-stock: build/tests.stamp setup-frameworks
	$(BUILD) _call bench_stock
	build/bin/bench_stock
	$(KEEP_PAGES) $(PYTHON) bench/stock_peers.py build/stock/stride0_stock.stride0

# GPU_DB names a tuning database, as CMake's STRIDE0_GPU_DB does. GPU_FLAGS go to bench/gpu_kit.py.
GPU_DB = $(shell sed -n 's/^STRIDE0_GPU_DB:[A-Z]*=//p' build/CMakeCache.txt)
gpu-check: all setup-frameworks
	$(BUILD) cuda_stand_in
	python bench/gpu_kit.py --parts workloads reference cases programs sweep \
	  $(if $(GPU_DB),--db "$(GPU_DB)") $(GPU_FLAGS)
	LD_LIBRARY_PATH=build/tests/cuda python build/gpu-check/counts.py

bench-gpu: gpu-check

stock: configure
	$(BUILD) stride0_stock_generate
	@echo "The library is in build/stock/stride0_stock.stride0"

stock-tune: configure
	$(BUILD) stock_tune
	$(MAKE) stock

package: configure
	$(BUILD) package

wheel: setup-build
	pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf build dist
