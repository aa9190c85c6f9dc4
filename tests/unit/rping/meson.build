unit_tests += {'rping': [files('protocol_test.cpp', 'server_test.cpp'), [control]]}
