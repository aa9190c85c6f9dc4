unit_tests += {'config': [files('diagnostics_test.cpp', 'input_test.cpp', 'model_test.cpp'), [config]]}
