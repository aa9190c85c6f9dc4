unit_tests += {'probe': [files('ping_test.cpp', 'top_test.cpp'), [top]]}
