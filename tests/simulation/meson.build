simulate = executable('simulate', 'calm.cpp', 'ledger.cpp', 'main.cpp', 'plan.cpp', 'storm.cpp', 'trace.cpp', 'world.cpp',
  dependencies: [virtual, decode],
  cpp_args: without_coverage,
  build_by_default: false)
foreach first : ['1', '101']
  test('simulation-' + first, simulate, args: [first, '100'], suite: 'unit', timeout: 600)
endforeach
unit_programs += simulate
