subdir('capture')
subdir('decode')
subdir('doctor')

cli_sources = files(
  'answers.cpp', 'check.cpp', 'decode.cpp', 'doctor.cpp', 'fabric_commands.cpp', 'load_config.cpp', 'main.cpp',
  'rping.cpp', 'run.cpp', 'show.cpp')
cli_sources += files('capture.cpp')
cli_dependencies = [capture, control, decode, doctor, dependency('CLI11', include_type: 'system')]
