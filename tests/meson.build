gtest = dependency('gtest_main', required: get_option('tests'), include_type: 'system')
gmock = dependency('gmock', required: get_option('tests'), include_type: 'system')
rapidcheck = cpp.find_library('rapidcheck', required: get_option('tests'))

# Linked into a program, these take the place of libibverbs' and libibumad's entry points.
stand_in_adapter = files('unit/stand_in/adapter.cpp', 'unit/stand_in/data_path.cpp')

python = find_program('/usr/bin/python3', required: get_option('tests'))  # Debian's, which has Scapy
# A fuzzer is to be guided by the product's code alone.
without_coverage = cpp.get_id() == 'clang' ? ['-fno-sanitize=fuzzer-no-link'] : []
source_folder = '-DISTHMUS_SOURCE_DIR="@0@"'.format(meson.project_source_root())

if gtest.found() and gmock.found() and rapidcheck.found() and python.found()
  unit_programs = []
  subdir('unit')
  subdir('concurrency')
  subdir('virtual')
  subdir('fuzz')
  subdir('simulation')
  subdir('limits')
  alias_target('unit-tests', unit_programs)
endif

# These need root.
if python.found()
  foreach suite : ['system', 'appliance', 'benchmark', 'infiniband', 'verbs', 'connected', 'cluster']
    test(suite, python,
      args: ['-m', 'pytest', meson.current_source_dir() / suite],
      env: {'ISTHMUS': isthmus.full_path()},
      depends: isthmus,
      suite: suite,
      is_parallel: suite not in ['system', 'appliance', 'benchmark'],
      priority: {'verbs': 3, 'infiniband': 2, 'cluster': 1}.get(suite, 0),  # the longest first
      timeout: 1800)
  endforeach
  foreach name : ['cold-start', 'connections', 'failover', 'learning', 'load', 'observe']
    benchmark(name, python,
      args: ['-B', files('bench' / name.underscorify() + '.py')],
      env: {'ISTHMUS': isthmus.full_path()},
      depends: isthmus,
      timeout: 300)
  endforeach
endif

google_benchmark = dependency('benchmark', required: get_option('tests'), include_type: 'system')
if google_benchmark.found()
  test_bed = static_library('test_bed', 'bench/test_bed.cpp', dependencies: [dataplane, google_benchmark], build_by_default: false)
  foreach name : ['primitives', 'stages', 'scale', 'messages', 'verbs-cost']
    benchmark(name,
      executable(name, 'bench' / name.underscorify() + '.cpp', name == 'verbs-cost' ? stand_in_adapter : [],
        link_with: name in ['stages', 'scale'] ? test_bed : [],
        dependencies: [dataplane, google_benchmark],
        build_by_default: false),
      timeout: 600)
  endforeach
endif
