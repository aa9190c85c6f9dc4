unit_tests += {'decode': [files('dissect_test.cpp', 'frames.cpp', 'opcodes_test.cpp', 'properties_test.cpp'), [decode]]}
