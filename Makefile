# Each target works alone. On Debian 12 it installs the packages that it lacks.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
BUILD_TYPE ?= Release
WERROR ?= OFF
PREFIX ?= /usr/local
JOBS ?= $(shell tools/jobs.sh)
FUZZER ?= $(basename $(notdir $(wildcard tests/fuzz/inputs/*.json)))
SECONDS ?= 300

CXX_FILES = $(shell find $(wildcard include src tests benchmarks examples) -name '*.cpp' -o -name '*.h')
CUDA_FILES = $(wildcard tools/*/*.cu)
SHELL_FILES = .ci/run $(wildcard deploy/*/*.sh tools/*.sh tools/*/*.sh tests/*/*.sh tests/*/*/*.sh)

# A folder that exists keeps its generator.
CONFIGURE = cmake -S . -B build --log-level=NOTICE $(if $(wildcard build/CMakeCache.txt),,-G Ninja) \
	-DCMAKE_BUILD_TYPE=$(BUILD_TYPE) -DCMAKE_COMPILE_WARNING_AS_ERROR=$(WERROR)
CONFIGURE_ARM = cmake -S tests/device/arm -B build/arm --log-level=WARNING -G Ninja \
	-DCMAKE_COMPILE_WARNING_AS_ERROR=$(WERROR)
CONFIGURE_CLANG = cmake -S . --log-level=WARNING -G Ninja -DHALFBYTE_TESTS=ON \
	-DCMAKE_CXX_COMPILER=clang++-22
CTEST = ctest --parallel $(JOBS) --output-on-failure --no-tests=error --timeout 900
WITHOUT_THE_SLOWEST = HALFBYTE_SKIP_LARGE_CASES=1 \
	GTEST_FILTER="-$$(grep '^[A-Z*]' tests/slow_under_sanitizers.txt | paste -sd:)"
COMPILE = cmake --build build --parallel $(JOBS)
WITH_LINTERS = tools/venv.sh tools/requirements-lint.txt
# A filter may leave one of the suites with no test, for which pytest exits with 5.
PYTEST_ARGS = $(if $(ARGS),$(ARGS) || [ $$? = 5 ])

.PHONY: build run demo test test-arm test-threads conformance lint format bench soak clean help
.PHONY: install package gpu-kit rehearse sanitized test-sanitized fuzz
.NOTPARALLEL:

build: ## Build build/halfbyte; GPU=1 adds the kernels for GPUs, MPI=1 the module for mpirun
	@tools/packages.sh build $(if $(GPU),gpu) $(if $(MPI),mpi)
	$(CONFIGURE)
	$(COMPILE) --target halfbyte halfbyte-library

run: build ## Serve MODEL, a hub id or a folder, with more flags in ARGS
	@$(if $(filter file,$(origin MODEL)),tools/serve_or_fall_back.sh,build/halfbyte serve --model-path) \
		"$(MODEL)" $(ARGS)

demo: build ## Quantize, compare, tune, serve, measure and price MODEL, or offline a toy
	@tools/demo.sh "$(if $(filter file,$(origin MODEL)),,$(MODEL))" $(ARGS)

install: build ## Install the program, the library and the docs in PREFIX, under DESTDIR
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

package: GPU = 1
package: MPI = 1
package: build ## Make two Debian packages in build/, and a tarball for any other Linux
	@tools/packages.sh deb tarball
	tools/make_debs.sh build
	tools/make_tarball.sh build program

gpu-kit: GPU = 1
gpu-kit: build ## Make build/halfbyte-gpu-kit.tar.gz, which checks and times a GPU on any Linux
	@tools/packages.sh tarball
	tools/make_tarball.sh build gpu-kit

rehearse: GPU = 1
rehearse: MPI = 1
rehearse: build ## As root, try the GPU kit and the tarball in bare roots; ARGS=--help lists steps
	@tools/packages.sh tarball roots
	tools/make_tarball.sh build gpu-kit
	tools/make_tarball.sh build program
	tools/rehearse_gpu_kit.sh $(ARGS)

test: ## Run the C++ tests, or those of one PART, such as scheduler; ARGS go to ctest
	@tools/packages.sh build mpi test
	@tools/packages.sh gpu || echo "Going on without the kernels for real GPUs, whose tests skip."
	$(CONFIGURE) -DHALFBYTE_TESTS=ON
	$(COMPILE) $(if $(PART),--target $(PART)_test)
	$(CTEST) --test-dir build $(if $(PART),--tests-regex '^$(PART)$$') $(ARGS)

test-arm: ## Cross-compile the Arm kernels and test them under QEMU; ARGS go to ctest
	@tools/packages.sh build arm
	$(CONFIGURE_ARM)
	cmake --build build/arm --parallel $(JOBS)
	$(CTEST) --test-dir build/arm $(ARGS)

test-threads: ## Run the tests of the ranks and the thread pool under ThreadSanitizer
	@tools/packages.sh build mpi test
	cmake -S . -B build/threads --log-level=WARNING -G Ninja -DHALFBYTE_TESTS=ON \
		-DCMAKE_BUILD_TYPE=Threads -DCMAKE_CXX_FLAGS='-O1 -g1 -fsanitize=thread'
	cmake --build build/threads --parallel $(JOBS) --target distributed_test
	setarch --addr-no-randomize build/threads/tests/distributed/distributed_test --gtest_brief=1 \
		--gtest_filter='-*Bounds*'

sanitized:
	@tools/packages.sh build mpi test sanitize
	$(CONFIGURE_CLANG) -B build/sanitized -DCMAKE_BUILD_TYPE=Sanitized
	cmake --build build/sanitized --parallel $(JOBS)

test-sanitized: sanitized ## Run the C++ tests under ASan and UBSan; ALL=1 adds the slowest
	ASAN_OPTIONS=detect_leaks=1 $(if $(ALL),,$(WITHOUT_THE_SLOWEST)) \
		$(CTEST) --test-dir build/sanitized \
		--exclude-regex 'install|kernel_symbols' $(if $(ALL),--timeout 7200) $(ARGS)

fuzz: ## Fuzz each parser, or those in FUZZER, for SECONDS of CPU time; ARGS go to libFuzzer
	@tools/packages.sh build mpi test sanitize
	$(CONFIGURE_CLANG) -B build/fuzz -DCMAKE_BUILD_TYPE=Fuzzed
	cmake --build build/fuzz --parallel $(JOBS) --target halfbyte-fuzz
	for name in $(FUZZER); do build/fuzz/halfbyte-fuzz $$name $(SECONDS) $(ARGS) || exit; done

conformance: build ## Compare with transformers, and run real clients; ARGS go to pytest
	@tools/packages.sh python browser agents
	$(COMPILE) --target halfbyte-scripted
	tools/venv.sh tests/conformance/requirements.txt pytest -rfEs tests/conformance $(PYTEST_ARGS)
	PIP_NO_DEPS=1 tools/venv.sh tests/conformance/requirements-clients.txt \
		pytest -rfEs tests/conformance/clients $(PYTEST_ARGS)
	tools/venv.sh tests/conformance/requirements-page.txt \
		pytest -rfEs tests/conformance/page $(PYTEST_ARGS)
	PIP_NO_DEPS=1 tools/venv.sh tests/conformance/requirements-agents.txt \
		tests/conformance/agents/only_loopback.sh pytest -rfEs tests/conformance/agents $(PYTEST_ARGS)

lint: ## Check formatting and layers, then run ruff, mypy, ShellCheck and clang-tidy
	@tools/packages.sh build mpi test arm python lint
	@clang-format-22 --dry-run --Werror $(CXX_FILES) $(CUDA_FILES)
	$(WITH_LINTERS) python tools/layers.py
	$(WITH_LINTERS) ruff format --check
	$(WITH_LINTERS) ruff check
	$(WITH_LINTERS) mypy --strict tools benchmarks
	shellcheck $(SHELL_FILES)
	$(CONFIGURE) -DHALFBYTE_TESTS=ON
	$(CONFIGURE_ARM)
	@$(WITH_LINTERS) python -m tools.compile_alone --jobs $(JOBS) src
	@$(WITH_LINTERS) python tools/tidy.py --jobs $(JOBS) $(CXX_FILES)

format: ## Format the C++ and Python sources
	@tools/packages.sh python lint
	@clang-format-22 -i $(CXX_FILES) $(CUDA_FILES)
	$(WITH_LINTERS) ruff check --select I --fix
	$(WITH_LINTERS) ruff format

bench: ## Run the benchmarks, with flags in ARGS
	@tools/packages.sh build
	$(CONFIGURE)
	$(COMPILE) --target halfbyte-bench
	build/halfbyte-bench $(ARGS)

soak: build ## Load a server with good, bad and heavy clients for an hour, with flags in ARGS
	@tools/packages.sh python
	python3 -m benchmarks.soak $(ARGS)

clean: ## Remove build/
	rm -rf build

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile
