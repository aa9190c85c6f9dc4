# Each folder adds {name: [sources, dependencies]}.
unit_tests = {}
subdir('config')
subdir('dataplane')
subdir('decode')
subdir('lib')

foreach name, parts : unit_tests
  test(name,
    executable(name + '_test', parts[0], dependencies: [parts[1], gtest, gmock, rapidcheck], build_by_default: false),
    suite: 'unit',
    env: {'RC_PARAMS': 'seed=1', 'ISTHMUS_SOURCE_DIR': meson.project_source_root()},
    timeout: 300)
endforeach
