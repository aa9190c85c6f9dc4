unit_tests += {'config': [
  files('access_test.cpp', 'adapters_test.cpp', 'diagnostics_test.cpp', 'host_test.cpp', 'input_test.cpp', 'model_test.cpp',
        'rping_test.cpp'),
  [config]]}
