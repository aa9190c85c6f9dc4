limits = executable('limits_test',
  'connections_test.cpp',
  'groups_test.cpp',
  'manager_test.cpp',
  'peer.cpp',
  'ports_test.cpp',
  'queues_test.cpp',
  'reload_test.cpp',
  'site.cpp',
  dependencies: [virtual, gtest],
  cpp_args: without_coverage,
  override_options: ['optimization=0'],
  build_by_default: false)
test('limits', limits, suite: 'unit', timeout: 300)
unit_programs += limits
