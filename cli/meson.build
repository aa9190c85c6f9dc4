subdir('decode')
subdir('doctor')

cli_sources = files(
  'answers.cpp', 'check.cpp', 'decode.cpp', 'doctor.cpp', 'fabric_commands.cpp', 'load_config.cpp', 'main.cpp',
  'reload.cpp', 'rping.cpp', 'run.cpp', 'show.cpp')
cli_dependencies = [control, decode, doctor, dependency('CLI11', include_type: 'system')]
