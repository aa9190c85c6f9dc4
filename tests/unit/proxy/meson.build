unit_tests += {'proxy': [files('config_test.cpp', 'host_finder_test.cpp', 'message_test.cpp'), [config]]}
