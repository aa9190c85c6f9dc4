unit_tests += {'control': [files('cursor_test.cpp', 'log_test.cpp'), [control]]}
