// Each list ends with an entry that has no name.
#pragma once

#include "bench.h"

struct check {
    const char *name;
    void (*run)(struct bench *bench);
};

#define CHECK(function) {#function, function}

extern const struct check rule_checks[];
extern const struct check failure_checks[];
extern const struct check connection_checks[];
