# Needs only make and curl. Everything else is installed from conda-forge into .env*/, without root.

MODEL ?= ibm-granite/granite-4.0-350m
BUILD ?= build
JOBS ?= $(shell nproc)
PREFIX ?= $(HOME)/.local

MACHINE := $(shell uname -m)
PLATFORM := linux-$(subst x86_64,64,$(MACHINE))
PACKAGE := hearth-$(shell sed -n 's/^project(hearth VERSION \([0-9.]*\) .*)/\1/p' CMakeLists.txt)-linux-$(MACHINE)

# The second folder has the assembler, the linker and `ar`.
export PATH := $(CURDIR)/.env/bin:$(CURDIR)/.env/$(MACHINE)-conda-linux-gnu/bin:$(CURDIR)/.env-cuda/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
# ccache then takes precompiled headers, and does not preprocess a file before compiling it.
export CCACHE_SLOPPINESS := pch_defines,time_macros
export CCACHE_DEPEND := 1

DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9]*\)\..*/\1/p')
MICROMAMBA := $(or $(shell command -v micromamba),.env-micromamba/micromamba)
PYTHON := PATH="$(CURDIR)/.env-oracle/bin:$$PATH" .env-oracle/bin/python
LINT := .env-lint/bin
SOURCES = $(shell find src tests bench examples -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

# CUDA=OFF leaves the GPU out. CUDA_ARCHITECTURES=86 (say) compiles for one kind of card in place of all.
ifneq ($(filter package check-package install,$(MAKECMDGOALS)),)
CUDA ?= ON
endif
CUDA ?= $(if $(wildcard .env-cuda/bin/nvcc)$(shell command -v nvcc),ON,OFF)
ONE_ARCHITECTURE := $(if $(DRIVER),native,90a)

.PHONY: build run package install test lint format docs check-all check-package check-sanitizers check-threads check-model check-neon fuzz gpu-check configure clean
.NOTPARALLEL:

build: configure
	cmake --build $(BUILD) -j $(JOBS) --target hearth

run: $(if $(DRIVER),.env-cuda/.made)
	$(MAKE) build CUDA=$(if $(DRIVER),$(CUDA),OFF) CUDA_ARCHITECTURES=native
	$(BUILD)/bin/hearth run $(MODEL) $(ARGS)

# A folder that runs from anywhere, on any Linux with glibc 2.28.
package: $(if $(filter ON,$(CUDA)),.env-cuda/.made) .env-package/.made build
	MICROMAMBA=$(MICROMAMBA) packaging/stage.sh $(BUILD) $(BUILD)/$(PACKAGE)
	mkdir -p dist
	tar -C $(BUILD) --sort=name --owner=0 --group=0 --mode=go-w,a+rX -czf dist/$(PACKAGE).tar.gz $(PACKAGE)

# tar replaces files and does not overwrite them, so a running server goes on undisturbed.
install: TARGET = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: package
	mkdir -p "$(TARGET)"
	tar -C "$(TARGET)" -xf dist/$(PACKAGE).tar.gz --strip-components=1 --keep-directory-symlink --no-overwrite-dir
	"$(TARGET)/bin/hearth" --version

test: CUDA_ARCHITECTURES ?= $(ONE_ARCHITECTURE)
test: configure .env-oracle/.made
	cmake --build $(BUILD) -j $(JOBS)
	@status=0; \
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure >$(BUILD)/ctest.log || status=1; \
	cat $(BUILD)/ctest.log; \
	HEARTH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) || status=1; \
	grep 'tests passed' $(BUILD)/ctest.log; \
	exit $$status

lint: CUDA_ARCHITECTURES ?= $(ONE_ARCHITECTURE)
lint: configure .env-lint/.made
	@$(LINT)/clang-format --dry-run --Werror $(SOURCES)
	$(LINT)/ruff format --check
	$(LINT)/ruff check
	$(LINT)/mypy tests bench
	$(LINT)/node .env-lint/lib/node_modules/typescript/bin/tsc -p web
	mkdir -p $(BUILD)/lint
	sed 's| -include [^ ]*cmake_pch.hxx||' $(BUILD)/compile_commands.json >$(BUILD)/lint/compile_commands.json
	sed -n 's|^ *"file": "\($(CURDIR)/.*\.cpp\)".*|\1|p' $(BUILD)/compile_commands.json | sort -u | \
	  xargs -d '\n' -P $(JOBS) -n 4 $(LINT)/clang-tidy -p $(BUILD)/lint --quiet --extra-arg=-idirafter$(CURDIR)/.env/include

format: .env-lint/.made
	@$(LINT)/clang-format -i $(SOURCES)
	$(LINT)/ruff format

docs: build
	$(BUILD)/bin/hearth help flags >docs/flags.md

# What CI has no time for as well: the slow tests, the sanitizers and the package, with every CUDA architecture.
check-all:
	$(MAKE) lint test PYTEST_FLAGS="-m ''"
	$(MAKE) check-sanitizers check-threads
	$(MAKE) check-package

check-package: package .env-oracle/.made
	HEARTH_BUILD=$(abspath $(BUILD)) HEARTH_PACKAGE=dist/$(PACKAGE).tar.gz $(PYTHON) -m pytest -q -m '' tests/e2e/test_package.py

check-sanitizers:
	$(MAKE) configure BUILD=build-sanitizers CUDA=OFF \
	  CMAKE_FLAGS="'-DCMAKE_CXX_FLAGS=-g1 -fsanitize=address,undefined -fno-sanitize-recover=all'"
	cmake --build build-sanitizers -j $(JOBS)
	ctest --test-dir build-sanitizers -j $(JOBS) --output-on-failure

# Reports go to files, because the tests keep a server's log to themselves. Any is printed and fails the check.
check-threads: export TSAN_OPTIONS = log_path=$(CURDIR)/build-threads/race
check-threads: .env-oracle/.made
	$(MAKE) configure BUILD=build-threads CUDA=OFF CMAKE_FLAGS="'-DCMAKE_CXX_FLAGS=-g1 -fsanitize=thread'"
	cmake --build build-threads -j $(JOBS) --target hearth base_test engine_test
	rm -f build-threads/race.*
	build-threads/bin/base_test && build-threads/bin/engine_test && HEARTH_BUILD=$(abspath build-threads) \
	  $(PYTHON) -m pytest -q -m '' tests/e2e/test_lifetimes.py tests/e2e/test_slots.py; \
	status=$$?; ! cat build-threads/race.* 2>/dev/null && exit $$status

# Runs each parser's libFuzzer target under ASan and UBSan. Inputs, and any that crash, stay in build-fuzz/.
FUZZ_SECONDS ?= 60
FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.cpp,%,$(wildcard tests/fuzz/*_fuzz.cpp))
fuzz: .env-fuzz/.made
	$(MAKE) configure BUILD=build-fuzz CUDA=OFF CMAKE_FLAGS="-DHEARTH_FUZZ=ON -DCMAKE_CXX_COMPILER=$(CURDIR)/.env-fuzz/bin/clang++ \
	  -DHEARTH_PRECOMPILE=OFF '-DCMAKE_CXX_FLAGS=-g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'"
	cmake --build build-fuzz -j $(JOBS) --target $(FUZZERS:%=%_fuzz)
	for name in $(FUZZERS); do mkdir -p build-fuzz/inputs/$$name && build-fuzz/bin/$${name}_fuzz build-fuzz/inputs/$$name \
	  -dict=tests/fuzz/$$name.dict -artifact_prefix=build-fuzz/ -len_control=0 -timeout=10 \
	  -max_total_time=$(FUZZ_SECONDS) || exit; done

# Compares Hearth's tokens and logits with llama.cpp's on the GGUF file MODEL.
check-model: build .env-oracle/.made
	HEARTH_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/oracle/check_model.py $(MODEL)

# Builds the CPU's kernel tests for Arm, and runs them under qemu on a core with dot products.
GOOGLETEST ?= /usr/src/googletest
check-neon: .env/.made .env-neon/.made .env-neon-libraries/.made
	cmake -S cmake/neon -B build-neon -G Ninja -DGOOGLETEST=$(GOOGLETEST) -DCMAKE_SYSTEM_NAME=Linux \
	  -DCMAKE_CXX_COMPILER=$(CURDIR)/.env-neon/bin/aarch64-conda-linux-gnu-g++ \
	  -DCMAKE_C_COMPILER=$(CURDIR)/.env-neon/bin/aarch64-conda-linux-gnu-gcc -DCMAKE_PREFIX_PATH=$(CURDIR)/.env-neon-libraries
	cmake --build build-neon -j $(JOBS)
	.env-neon/bin/qemu-execve-aarch64 -cpu neoverse-n1 -L .env-neon/aarch64-conda-linux-gnu/sysroot build-neon/cpu_test

.env-neon-libraries/.made: PINS = --platform linux-aarch64

# Packs the GPU checks and benchmarks into build/gpu-check, and runs them if there is a card.
gpu-check: CUDA_ARCHITECTURES ?= $(ONE_ARCHITECTURE)
gpu-check: configure
	cmake --build $(BUILD) -j $(JOBS) --target hearth gpu_profile hearth_drafting cuda_test cuda_test_75 cuda_test_86 cuda_test_90
	bench/gpu/bundle.sh $(BUILD)
	$(if $(DRIVER),$(BUILD)/gpu-check/check.sh,@echo "Copy $(BUILD)/gpu-check to a machine with a GPU and run check.sh there.")

clean:
	rm -rf $(BUILD) build-sanitizers build-threads build-fuzz build-neon dist

# CMake cannot change its compilers in place, so other arguments start it afresh. Compiled files are kept.
CMAKE_ARGUMENTS = -G Ninja -DCMAKE_PREFIX_PATH=$(CURDIR)/.env -DCMAKE_CXX_COMPILER=$(CURDIR)/.env/bin/g++ \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DHEARTH_PRECOMPILE=ON -DHEARTH_LIBRARY=ON -DHEARTH_TESTS=ON \
  -DHEARTH_CUDA=$(CUDA) $(CMAKE_FLAGS) \
  $(if $(filter ON,$(CUDA)),-DCMAKE_CUDA_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER=$$(command -v nvcc) \
    $(if $(CUDA_ARCHITECTURES),'-DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES)'))

configure: .env/.made
	@set -- $(CMAKE_ARGUMENTS); [ "$$*" = "$$(cat $(BUILD)/arguments 2>/dev/null)" ] || \
	  { cmake --fresh -B $(BUILD) "$$@" && echo "$$*" >$(BUILD)/arguments; }

# What is built and bundled needs no newer glibc than this, whatever this machine has.
.env/.made: PINS = sysroot_$(PLATFORM)=2.28
.env/.made: export CONDA_OVERRIDE_GLIBC = 2.28

# Drivers before 580 cannot run what CUDA 13 compiles.
.env-cuda/.made: PINS = cuda-version=$(if $(shell [ $(or $(DRIVER),580) -lt 580 ] && echo old),12.9,13.0)

define make_environment
$(MICROMAMBA) $(if $(wildcard $(@D)/conda-meta),install,create) --yes --quiet --prefix $(CURDIR)/$(@D) --file $< $(PINS)
@touch $@
endef

.env/.made: environment.yml | $(MICROMAMBA)
	$(make_environment)

.env-%/.made: environment-%.yml | $(MICROMAMBA)
	$(make_environment)

.env-micromamba/micromamba:
	curl --fail --location --create-dirs --output $@.part \
	  https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$(PLATFORM)
	chmod +x $@.part
	mv $@.part $@
