// Loading this module runs one check against the adapter, and fails if the check does. Remove it before the next.
#include <linux/module.h>

#include "bench.h"

MODULE_DESCRIPTION("Shows that the adapter of the Isthmus lab is strict");
MODULE_LICENSE("Dual BSD/GPL");

static char *check = "";
module_param(check, charp, 0444);
MODULE_PARM_DESC(check, "The name of the check to run");

static const struct check *chosen;
static int result = -ENODEV;

static int run_on(struct ib_device *device) {
    struct bench *bench = kzalloc(sizeof(*bench), GFP_KERNEL);
    if (!bench) {
        return -ENOMEM;
    }
    result = bench_open(bench, device, chosen->send_completions);
    if (!result && !chosen->passes(bench)) {
        result = -EIO;
    }
    bench_close(bench);
    kfree(bench);
    return 0;
}

static int __init load(void) {
    static struct ib_client client = {.name = "iblab_selftest", .add = run_on};

    chosen = checks;
    while (chosen->name && strcmp(chosen->name, check) != 0) {
        chosen++;
    }
    if (!chosen->name) {
        return -EINVAL;
    }
    const int error = ib_register_client(&client);
    if (error) {
        return error;
    }
    ib_unregister_client(&client);
    return result;
}

static void __exit unload(void) {}

module_init(load);
module_exit(unload);
