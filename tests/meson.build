gtest = dependency('gtest_main', required: get_option('tests'), include_type: 'system')
gmock = dependency('gmock', required: get_option('tests'), include_type: 'system')
rapidcheck = cpp.find_library('rapidcheck', required: get_option('tests'))

if gtest.found() and gmock.found() and rapidcheck.found()
  subdir('unit')
endif
