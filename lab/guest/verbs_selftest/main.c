// Shows one rule of the adapter, or one injected failure, as a process meets it. test_lab_verbs.py runs them all.
#include <string.h>

#include "checks.h"

static const struct check *find(const struct check *check, const char *name) {
    while (check->name && strcmp(check->name, name) != 0) {
        check++;
    }
    return check->name ? check : NULL;
}

int main(int count, char **arguments) {
    const struct check *check =
        count == 2 ? find(rule_checks, arguments[1]) ?: find(failure_checks, arguments[1]) ?: find(connection_checks, arguments[1]) : NULL;
    if (!check) {
        errx(2, "usage: verbs_selftest CHECK");
    }
    struct bench bench;
    open_bench(&bench);
    check->run(&bench);
    return 0;
}
