fuzz_targets = declare_dependency(
  link_whole: static_library('fuzz_targets',
    files('fabric_targets.cpp', 'frame_targets.cpp', 'mending.cpp', 'operator_targets.cpp', 'site.cpp', 'target.cpp'),
    cpp_args: [without_coverage, source_folder],
    dependencies: [control, decode],
    build_by_default: false),
  dependencies: [virtual, decode])

fuzz_seeds = custom_target('fuzz-seeds',
  input: 'seeds.py',
  output: 'seeds',
  command: [python, '-B', '@INPUT@', '@OUTPUT@'],
  build_always_stale: true,
  build_by_default: false)

fuzz_replay = executable('fuzz-replay', 'replay.cpp', cpp_args: [without_coverage, source_folder], dependencies: fuzz_targets, build_by_default: false)
test('fuzz-replay', fuzz_replay, args: fuzz_seeds, suite: 'unit', timeout: 300)
unit_programs += [fuzz_replay, fuzz_seeds]

if cpp.get_id() == 'clang'
  executable('fuzz', link_args: '-fsanitize=fuzzer', dependencies: fuzz_targets, build_by_default: false)
endif
