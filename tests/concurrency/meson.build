# ThreadSanitizer must see all the code, so this has its own copy of the few sources. The rings are those that DPDK
# uses on Arm: on x86 it relies on the CPU's own ordering, which the sanitizer knows nothing of.
concurrency = executable('concurrency_test', 'memory.cpp', 'rings_test.cpp', 'tables_test.cpp',
  '../../dataplane/capture/rings.cpp',
  '../../dataplane/tables/reclaimer.cpp',
  '../../lib/base/random.cpp',
  '../../lib/base/result.cpp',
  '../../lib/base/table_memory.cpp',
  '../../lib/net/address.cpp',
  '../../lib/route/prefix_trie.cpp',
  cpp_args: ['-DRTE_USE_C11_MEM_MODEL', cpp.get_supported_arguments('-Wno-tsan')],
  dependencies: [dataplane.partial_dependency(compile_args: true, includes: true), dependency('libdpdk', include_type: 'system'), fmt, gtest],
  override_options: ['b_sanitize=thread'],
  build_by_default: false)
test('concurrency', concurrency, suite: 'unit', timeout: 300)
unit_programs += concurrency
