unit_tests += {'capture': [files('filter_test.cpp', 'rings_test.cpp'), [capture]]}
