# `make lint` checks everything; `make lint FILES='a.c b.py'` checks some files.

FILES ?= $(patsubst ./%,%,$(shell find . -name .git -prune -o -name build -prune -o -type f -print))
C_FILES = $(filter %.c %.h,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))
SHELL_FILES = $(shell grep -lIE '^\#!.*[/ ](ba)?sh$$' $(filter-out %.md %.py %.c,$(FILES)) /dev/null)
TIDY_FILES = $(filter-out $(UNTIDIED),$(filter %.c,$(FILES)))

# How far the analyser follows each function. Its own default, 225000, takes six times as long.
TIDY_NODES ?= 15000
TIDY_FLAGS = -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

.PHONY: lint format
lint: $(GENERATED)
	@$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))
	@$(if $(SHELL_FILES),shellcheck -x $(SHELL_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m flake8 $(PYTHON_FILES))
	@$(if $(TYPED_FILES),$(PYTHON) -m mypy $(TYPED_FILES))
	@echo $(TIDY_FILES) | xargs -r -n 4 -P $(shell nproc) sh -c \
	    'clang-tidy --quiet "$$@" -- $(TIDY_FLAGS) $(INCLUDES) $(WARNINGS)' tidy

format:
	@$(if $(C_FILES),clang-format -i $(C_FILES))
