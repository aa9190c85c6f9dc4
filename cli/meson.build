subdir('decode')

cli_sources = files(
  'answers.cpp', 'check.cpp', 'decode.cpp', 'fabric_commands.cpp', 'load_config.cpp', 'main.cpp', 'run.cpp', 'show.cpp')
cli_dependencies = [control, decode, dependency('CLI11', include_type: 'system')]
