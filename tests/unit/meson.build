# Each folder adds {name: [sources, dependencies]}.
unit_tests = {}
subdir('autoconfiguration')
subdir('capture')
subdir('config')
subdir('control')
subdir('dataplane')
subdir('decode')
subdir('doctor')
subdir('failover')
subdir('lib')
subdir('multicast')
subdir('probe')
subdir('proxy')
subdir('rping')

foreach name, parts : unit_tests
  unit_programs += executable(name + '_test', parts[0],
    dependencies: [parts[1], gtest, gmock, rapidcheck],
    override_options: ['optimization=0'])  # optimising the tests themselves takes far longer than it saves
  test(name, unit_programs[-1],
    suite: 'unit',
    env: {'RC_PARAMS': 'seed=1', 'ISTHMUS_SOURCE_DIR': meson.project_source_root()},
    timeout: 300)
endforeach
