unit_tests += {'doctor': [files('examination_test.cpp', 'suggestion_test.cpp'), [doctor]]}
